#include "node/config/partition.hpp"

#include <fmt/ranges.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

#include "common/files/text.hpp"

namespace linegate::node {
namespace {

using files::Setting;

std::optional<unsigned> number_in(std::string_view text) {
  text = files::trim(text);
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

std::vector<unsigned> read_cores(const Setting& setting) {
  std::set<unsigned> cores;
  for (const auto& item : setting.items()) {
    const std::string list = item.text();
    for (const auto piece : std::views::split(list, ',')) {
      const std::string_view range{piece};
      const auto first = number_in(range.substr(0, range.find('-')));
      const auto last = number_in(range.substr(range.find('-') + 1));
      if (!first || !last || *first > *last || *last >= CPU_SETSIZE) {
        item.fail(
            fmt::format(R"({} must list cores below {}, as in "0-3,8", not "{}")", setting.name(), CPU_SETSIZE, list));
      }
      for (unsigned core = *first; core <= *last; ++core) cores.insert(core);
    }
  }
  return {cores.begin(), cores.end()};
}

template <class List>
bool overlap(const List& a, const List& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

}  // namespace

std::string cores_text(std::span<const unsigned> cores) {
  std::vector<std::string> ranges;
  for (const auto run : cores | std::views::chunk_by([](unsigned a, unsigned b) { return a + 1 == b; })) {
    ranges.push_back(run.size() == 1 ? std::to_string(run.front()) : fmt::format("{}-{}", run.front(), run.back()));
  }
  return fmt::to_string(fmt::join(ranges, ","));
}

std::string Partition::text() const {
  std::vector<std::string> parts = gpus;
  if (!cores.empty()) parts.push_back("cores " + cores_text(cores));
  return parts.empty() ? "whole machine" : fmt::to_string(fmt::join(parts, ", "));
}

std::string read_uuid(const Setting& gpu) {
  const std::string text = files::lower_case(files::trim(gpu.text()));
  // CUDA takes a prefix of a UUID too, but then two spellings could name one card.
  if (text.size() != 40 || !(text.starts_with("gpu-") || text.starts_with("mig-")) ||
      text.find_first_not_of("0123456789abcdef-", 4) != std::string::npos) {
    gpu.fail(fmt::format(R"({} must be a whole UUID that begins with GPU- or MIG-, as `nvidia-smi -L` lists them)",
                         gpu.name()));
  }
  return (text[0] == 'g' ? "GPU" : "MIG") + text.substr(3);
}

Partition read_partition(const Setting& partition) {
  partition.allow({"gpu", "cores", "memory", "bandwidth"});
  Partition read{.cores = read_cores(partition["cores"])};
  for (const auto& gpu : partition["gpu"].items()) read.gpus.push_back(read_uuid(gpu));
  if (const auto memory = partition["memory"]) {
    read.memory = memory.bytes();
    if (read.memory < 1 << 20) memory.fail(fmt::format("{} must be 1MiB or more; write it like 16GiB", memory.name()));
  }
  if (const auto bandwidth = partition["bandwidth"]) {
    const std::string text = bandwidth.text();
    if (text.ends_with('%')) read.bandwidth_percent = number_in(std::string_view{text}.substr(0, text.size() - 1));
    if (read.bandwidth_percent < 1U || read.bandwidth_percent > 100U) {
      bandwidth.fail(fmt::format("{} must be from 1% to 100%", bandwidth.name()));
    }
  }
  return read;
}

std::string keep_lines_apart(std::span<EngineSettings> engines, const Setting& section, std::vector<unsigned> usable) {
  const bool has_one_core = usable.size() == 1;
  std::set<std::string> lines;
  std::set<std::string> unplaced;
  for (const EngineSettings& engine : engines) {
    for (const EngineSettings& other : std::span<const EngineSettings>{engines.data(), &engine}) {
      const Partition &ours = engine.partition, &theirs = other.partition;
      if (other.line != engine.line && (overlap(ours.gpus, theirs.gpus) || overlap(ours.cores, theirs.cores))) {
        section[engine.name]["partition"].fail(fmt::format(
            R"(engine "{}" of Line {} and engine "{}" of Line {} share a partition; give each line its own)",
            other.name, other.line, engine.name, engine.line));
      }
    }
    if (engine.kind == EngineSettings::Kind::url) continue;
    lines.insert(engine.line);
    if (engine.partition.is_whole_machine()) unplaced.insert(engine.line);
    std::erase_if(usable, [&](unsigned core) { return std::ranges::contains(engine.partition.cores, core); });
  }
  if (lines.size() < 2) return {};
  if (has_one_core && unplaced.size() == 2)
    return "this machine has one core, so the engines of Lines B and C share it";

  for (EngineSettings& engine : engines) {
    if (engine.kind == EngineSettings::Kind::url || !engine.partition.is_whole_machine()) continue;
    if (usable.size() < unplaced.size() || engine.kind == EngineSettings::Kind::vllm) {
      section[engine.name].fail(fmt::format(
          R"(engine "{}" needs a partition that the other line does not use; add "partition: {{gpu: UUID}}" or )"
          R"("partition: {{cores: 0-3}}", or see `linegate node plan`)",
          engine.name));
    }
    const auto middle = usable.begin() + (usable.size() + 1) / 2;
    const bool shares = unplaced.size() == 2;
    engine.partition.cores.assign(shares && engine.line == "C" ? middle : usable.begin(),
                                  shares && engine.line == "B" ? middle : usable.end());
  }
  return {};
}

}  // namespace linegate::node
