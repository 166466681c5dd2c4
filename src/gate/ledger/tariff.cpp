#include "gate/ledger/tariff.hpp"

#include <algorithm>
#include <limits>

namespace linegate::ledger {
namespace {

std::uint32_t saturated(std::uint64_t count) noexcept {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(count, std::numeric_limits<std::uint32_t>::max()));
}

std::uint32_t milliseconds_of(Duration time) noexcept {
  return time > 0s ? saturated(std::chrono::ceil<std::chrono::milliseconds>(time).count()) : 0;
}

}  // namespace

store::Charge bill(const Tariff& tariff, const Outcome& outcome) noexcept {
  // The counts come from a backend, so they need not agree with each other.
  const auto input = saturated(outcome.tokens.input);
  const auto cached = std::min(saturated(outcome.tokens.cached_input), input);
  const auto written = std::min(saturated(outcome.tokens.cache_write), input - cached);
  const auto output = saturated(outcome.tokens.output);
  const Price& price = tariff.price;
  const Waste& waste = outcome.waste;
  return {
      .request = outcome.request,
      .cost = Money{input - cached - written} * price.input + Money{cached} * price.cached_input +
              Money{written} * price.cache_write + Money{output} * price.output,
      .target = tariff.target,
      .estimated = outcome.estimated,
      .input_tokens = input,
      .cached_tokens = cached,
      .cache_write_tokens = written,
      .output_tokens = output,
      .first_waste_ms = {milliseconds_of(waste.slow_upload - tariff.energy.grace),
                         milliseconds_of(waste.slow_reader - tariff.energy.grace), milliseconds_of(waste.abandoned),
                         milliseconds_of(waste.rejected)},
      .abandoned_tokens = saturated(waste.abandoned_tokens),
      .milliwatts = outcome.measured_milliwatts.value_or(tariff.energy.milliwatts),
      .pue_thousandths = tariff.energy.pue_thousandths,
      .unused_memory_ms = milliseconds_of(waste.unused_memory),
      .kwh_price = tariff.energy.kwh_price,
  };
}

}  // namespace linegate::ledger
