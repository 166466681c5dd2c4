#include "gate/telemetry/history.hpp"

#include <fmt/ranges.h>

#include "fabric/dialect/json_text.hpp"

namespace linegate::telemetry {
namespace {

enum Figure : std::uint8_t { cost, saved, joules, tokens, first_latency };
constexpr std::size_t lines = 3;
constexpr std::size_t first_path = first_latency + lines * Latencies::buckets;

enum Outcome : std::uint8_t { refused = lines, failed, left };
constexpr std::array<std::string_view, 6> outcome_names{"A", "B", "C", "refused", "failed", "left"};

std::size_t outcome_of(const Labels& labels) noexcept {
  if (labels.error.empty() && !labels.line.empty()) return labels.line.front() - 'A';
  if (labels.error == client_left) return left;
  return labels.status / 100 == 4 ? refused : failed;
}

}  // namespace

History::History(Instant start) noexcept : sampled_(start) {
  for (Tier& tier : tiers_) tier.open_since = start;
}

std::size_t History::path_of(const Series& series) {
  const auto [known, is_new] = path_by_series_.try_emplace(&series);
  if (!is_new) return known->second;
  const Labels& labels = series.labels;
  const std::size_t outcome = outcome_of(labels);
  std::string json =
      fmt::format(R"("outcome":"{}","route":{},"backend":{},"reason":"{}","error":"{}")", outcome_names[outcome],
                  dialect::quoted(labels.route), dialect::quoted(labels.backend), labels.reason, labels.error);
  const auto [path, is_first] = path_by_json_.try_emplace(json, paths_.size());
  if (is_first) paths_.push_back({std::move(json), outcome});
  return known->second = path->second;
}

History::Step History::open_step(const Tier& tier) const {
  Step step{sampled_, sampled_ - tier.open_since, tier.open_load};
  for (std::size_t i = 0; i < latest_.size(); ++i) {
    const double gain = latest_[i] - (i < tier.open_from.size() ? tier.open_from[i] : 0);
    if (gain > 0) step.gains.emplace_back(i, gain);
  }
  return step;
}

void History::sample(const std::list<Recorder>& recorders, Load load, Instant now) {
  const std::scoped_lock lock{mutex_};
  sampled_ = now;
  latest_.assign(first_path + paths_.size(), 0);
  for (const Recorder& recorder : recorders) {
    for (std::size_t i = 0; i < lines * Latencies::buckets; ++i) {
      latest_[first_latency + i] += recorder.latencies[i / Latencies::buckets][i % Latencies::buckets];
    }
    for (const Series* series : recorder.series()) {
      if (series->labels.operation.empty()) continue;
      const std::size_t path = path_of(*series);
      const Tally& tally = series->tally;
      latest_.resize(first_path + paths_.size());
      latest_[first_path + path] += tally.requests;
      latest_[cost] += tally.cost;
      latest_[saved] += tally.saved;
      latest_[joules] += tally.joules;
      latest_[tokens] += tally.input_tokens + tally.output_tokens;
    }
  }
  for (std::size_t i = 0; i < tiers_.size(); ++i) {
    Tier& tier = tiers_[i];
    tier.open_load = {std::max(tier.open_load.running, load.running), std::max(tier.open_load.waiting, load.waiting)};
    // Samples come a little early or late.
    if (now - tier.open_since < ranges[i].step - 500ms) continue;
    tier.steps.push_back(open_step(tier));
    if (tier.steps.size() > ranges[i].steps) tier.steps.pop_front();
    tier.open_since = now;
    tier.open_from = latest_;
    tier.open_load = {};
  }
}

std::string History::members_of(const Figures& figures, Duration length) const {
  std::array<double, outcome_names.size()> outcomes{};
  for (std::size_t path = 0; path < paths_.size(); ++path) outcomes[paths_[path].outcome] += figures[first_path + path];
  std::vector<std::string> requests;
  std::vector<std::string> latencies;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    requests.push_back(fmt::format(R"("{}":{})", outcome_names[i], outcomes[i]));
    if (i >= lines) continue;
    const auto counts = std::span{figures}.subspan(first_latency + i * Latencies::buckets).first<Latencies::buckets>();
    if (const auto median = Latencies::quantile(counts, 0.5)) {
      latencies.push_back(fmt::format(R"("{}":{{"p50":{:.3g},"p95":{:.3g},"p99":{:.3g}}})", outcome_names[i], *median,
                                      *Latencies::quantile(counts, 0.95), *Latencies::quantile(counts, 0.99)));
    }
  }
  return fmt::format(
      R"("seconds":{:.3f},"requests":{{{}}},"latency":{{{}}},"cost":{:.6g},"saved":{:.6g},"joules":{:.6g},"tokens":{})",
      seconds_of(length), fmt::join(requests, ","), fmt::join(latencies, ","), figures[cost], figures[saved],
      figures[joules], figures[tokens]);
}

std::string History::json(std::size_t range, Duration wall_offset) const {
  const std::scoped_lock lock{mutex_};
  Figures totals(first_path + paths_.size());
  Duration length{};
  std::vector<std::string> points;
  const auto add = [&](const Step& step) {
    Figures figures(totals.size());
    for (const auto& [index, gain] : step.gains) totals[index] += figures[index] = gain;
    length += step.length;
    points.push_back(fmt::format(R"({{"time":{},"running":{},"waiting":{},{}}})",
                                 (step.end.time_since_epoch() + wall_offset) / 1ms, step.load.running,
                                 step.load.waiting, members_of(figures, step.length)));
  };
  std::ranges::for_each(tiers_[range].steps, add);
  if (sampled_ > tiers_[range].open_since) add(open_step(tiers_[range]));

  std::vector<std::string> paths;
  for (std::size_t path = 0; path < paths_.size(); ++path) {
    const double requests = totals[first_path + path];
    if (requests > 0) paths.push_back(fmt::format(R"({{{},"requests":{}}})", paths_[path].json, requests));
  }
  return fmt::format(R"("step_seconds":{},"points":[{}],"totals":{{{}}},"paths":[{}])", ranges[range].step / 1s,
                     fmt::join(points, ","), members_of(totals, length), fmt::join(paths, ","));
}

}  // namespace linegate::telemetry
