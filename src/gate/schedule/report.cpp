#include "gate/schedule/report.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

namespace linegate::schedule {
namespace {

struct Sample {
  std::string_view name;
  std::string_view labels;
  double value = 0;
};

std::optional<Sample> sample_of(std::string_view line) {
  Sample sample{line.substr(0, line.find_first_of("{ "))};
  line.remove_prefix(sample.name.size());
  if (line.starts_with('{')) sample.labels = line.substr(0, line.rfind('}') + 1);
  line.remove_prefix(std::min(line.find_first_not_of(' ', sample.labels.size()), line.size()));
  if (std::from_chars(line.begin(), line.end(), sample.value).ec != std::errc{} || !(sample.value >= 0)) return {};
  return sample;
}

std::string_view running_adapters(std::string_view labels) {
  constexpr std::string_view key = R"(running_lora_adapters=")";
  const auto at = labels.find(key);
  if (at == std::string_view::npos) return {};
  labels.remove_prefix(at + key.size());
  return labels.substr(0, labels.find('"'));
}

void add_count(std::uint32_t& count, double more) { count = static_cast<std::uint32_t>(std::min(count + more, 1e6)); }

}  // namespace

std::optional<Report> read_report(std::string_view metrics, std::string_view model) {
  Report report;
  bool tells_of_queue = false;
  double adapters_seen_at = 0;
  for (const auto line : std::views::split(metrics, '\n')) {
    const auto sample = sample_of(std::string_view{line});
    if (!sample) continue;
    const auto& [name, labels, value] = *sample;
    // A data-parallel vLLM has one series for each of its engines.
    if (name == "vllm:num_requests_running" || name == "llamacpp:requests_processing") {
      add_count(report.running, value);
    } else if (name == "vllm:num_requests_waiting" || name == "llamacpp:requests_deferred") {
      add_count(report.waiting, value);
      tells_of_queue = true;
      report.from_vllm = name.starts_with("vllm:");
    } else if (name == "vllm:kv_cache_usage_perc") {
      report.cache_is_full |= value >= 0.95;
    } else if (name == "vllm:lora_requests_info" && value > adapters_seen_at && !running_adapters(labels).empty()) {
      // Old series stay, and the value is the time. An idle engine lists nothing, but keeps what it last ran.
      adapters_seen_at = value;
      report.has_adapter = std::ranges::any_of(std::views::split(running_adapters(labels), ','),
                                               [&](auto adapter) { return std::string_view{adapter} == model; });
    }
  }
  return tells_of_queue ? std::optional{report} : std::nullopt;
}

}  // namespace linegate::schedule
