#include "gate/request/shared_templates.hpp"

#include <spdlog/spdlog.h>

namespace linegate::request {

void SharedTemplates::exchange() {
  // A failure to write the learner's own file is logged by its thread, which tries again.
  const auto with_learner = [this](const auto& use) { static_cast<void>(learner_.with_learner(use)); };
  bool is_changed = false;
  with_learner([&](const learn::Learner& learner) { is_changed = learner.standings() != agreed_; });
  if (!is_changed && sql_.revision("templates") == read_) return;

  learn::Standings standings;
  std::int64_t revision = 0;
  const auto swap = [&] {
    revision = is_changed ? sql_.claim("templates").after : sql_.revision("templates");
    std::vector<std::pair<learn::Address, std::string>> news;
    sql_.read("SELECT school, shape, entry FROM templates WHERE revision > ?1", {read_}, [&](const store::Row& row) {
      news.emplace_back(learn::Address{row.text(0), row.integer(1)}, row.text(2));
    });
    std::vector<store::Values> rows;
    with_learner([&](learn::Learner& learner) {
      std::vector<const learn::Address*> adopted;
      for (const auto& [address, entry] : news) {
        const auto taken = learner.adopt(address, entry);
        if (!taken) spdlog::error("a learned template from another gate is passed over: {}", taken.error());
        agreed_.erase(address);
        if (taken.value_or(true)) adopted.push_back(&address);
      }
      standings = learner.standings();
      for (const auto* address : adopted) {
        if (standings.contains(*address)) agreed_[*address] = standings[*address];
      }
      const auto write = [&](const learn::Address& address, const std::optional<std::string>& entry) {
        rows.push_back({address.first, address.second, entry, revision});
      };
      for (const auto& [address, standing] : standings) {
        if (!agreed_.contains(address) || agreed_[address] != standing) write(address, learner.entry(address));
      }
      for (const auto& [address, standing] : agreed_) {
        if (!standings.contains(address)) write(address, {});
      }
    });
    if (!is_changed) return;
    sql_.each(
        "INSERT INTO templates VALUES (?1, ?2, ?3, ?4) ON CONFLICT (school, shape) DO UPDATE SET entry = ?3, revision "
        "= ?4",
        rows);
  };
  is_changed ? sql_.transaction(swap) : sql_.snapshot(swap);
  read_ = revision;
  if (is_changed) agreed_ = std::move(standings);
}

}  // namespace linegate::request
