#include "gate/service/switch_page.hpp"

#include "gate/switch/switch.hpp"

namespace linegate::service {
namespace {

constexpr std::size_t rows_max = 1000;

}  // namespace

std::string describe_switch(switching::Switch* table) {
  if (!table) return R"({"configured":false})";
  const auto totals = table->totals();
  std::string out = fmt::format(
      R"({{"configured":true,"entries":{},"totals":{{"passed":{},"not_admitted":{},"wrong_flags":{},"over_volume":{},)"
      R"("over_rate":{}}},"rows":[)",
      table->size(), totals.passed, totals.not_admitted, totals.wrong_flags, totals.over_volume, totals.over_rate);
  for (const auto& row : table->rows(rows_max)) {
    out += fmt::format(R"({}{{"flow":"{:016x}","place":"{}","address":"{}",{}"dscp":{},"packets":{},"bytes":{}}})",
                       out.ends_with('[') ? "" : ",", row.flow, row.place.text(), row.place.address.text(),
                       row.source ? fmt::format(R"("source":"{}",)", row.source->text()) : "", row.dscp,
                       row.counters.packets, row.counters.bytes);
  }
  return out += "]}";
}

}  // namespace linegate::service
