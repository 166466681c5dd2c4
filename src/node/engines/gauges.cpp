#include "node/engines/gauges.hpp"

#include <algorithm>
#include <fstream>

#include "node/engines/processes.hpp"

namespace linegate::node {
namespace {

template <class Value>
std::optional<Value> value_in(const std::filesystem::path& file) {
  Value value{};
  return std::ifstream{file} >> value ? std::optional{value} : std::nullopt;
}

template <class Number>
void add(std::optional<Number>& sum, std::type_identity_t<Number> more) {
  sum = sum.value_or(0) + more;
}

/// A server that the node did not start may be anywhere, unless its partition says where.
bool has_all(const EngineSettings& engine) {
  return engine.partition.is_whole_machine() && engine.kind != EngineSettings::Kind::url;
}

bool names(const EngineSettings& engine, const std::string& uuid) {
  return std::ranges::contains(engine.partition.gpus, uuid);
}

/// The engine's part of something that is divided equally among those that `use` it.
double part_of(std::span<const EngineSettings> engines, const EngineSettings& engine, auto uses) {
  return uses(engine) ? 1.0 / std::ranges::count_if(engines, uses) : 0;
}

std::optional<std::uint64_t> gpu_memory_of(const EngineSettings& engine, const std::vector<gpu::Card>& cards) {
  std::optional<std::uint64_t> bytes;
  for (const auto& card : cards) {
    if (names(engine, card.uuid) && card.memory) add(bytes, card.memory->used_bytes);
    for (const auto& slice : card.slices) {
      if (names(engine, slice.uuid) && slice.memory) add(bytes, slice.memory->used_bytes);
    }
  }
  return bytes;
}

}  // namespace

Gauges::Gauges(std::span<const EngineSettings> engines, std::filesystem::path powercap, unsigned cores)
    : engines_(engines),
      powercap_(std::move(powercap)),
      cores_(cores),
      slot_times_(engines.size()),
      slot_watts_(engines.size()) {}

std::optional<double> Gauges::cpu_watts(double seconds) {
  std::optional<double> watts;
  std::error_code error;
  for (const auto& zone : std::filesystem::directory_iterator{powercap_, error}) {
    // Other zones are parts of a package, or the same package seen another way.
    if (!zone.path().filename().string().starts_with("intel-rapl:")) continue;
    if (!value_in<std::string>(zone.path() / "name").value_or("").starts_with("package")) continue;
    const auto count = value_in<std::uint64_t>(zone.path() / "energy_uj");
    if (!count) continue;
    const auto [last, is_new] = energy_.try_emplace(zone.path(), *count);
    const auto wrap = *count < last->second ? value_in<std::uint64_t>(zone.path() / "max_energy_range_uj") : 0;
    if (!is_new && wrap) add(watts, (*count + *wrap - last->second) / 1e6 / seconds);
    last->second = *count;
  }
  return watts;
}

std::optional<double> Gauges::card_watts(const gpu::Card& card, double seconds) {
  if (card.millijoules) {
    const auto [last, is_new] = energy_.try_emplace(card.uuid, *card.millijoules);
    const std::uint64_t before = std::exchange(last->second, *card.millijoules);
    if (before < *card.millijoules) return (*card.millijoules - before) / 1e3 / seconds;
  }
  return card.milliwatts.transform([](unsigned milliwatts) { return milliwatts / 1e3; });
}

double Gauges::part_of_card(const EngineSettings& engine, const gpu::Card& card) const {
  unsigned multiprocessors = 0;
  double in_slices = 0;
  for (const auto& slice : card.slices) {
    multiprocessors += slice.multiprocessors;
    in_slices +=
        slice.multiprocessors * part_of(engines_, engine, [&](const auto& one) { return names(one, slice.uuid); });
  }
  if (in_slices > 0) return in_slices / multiprocessors;
  return part_of(engines_, engine, [&](const auto& one) { return has_all(one) || names(one, card.uuid); });
}

double Gauges::part_of_cpu(const EngineSettings& engine) const {
  double part = 0;
  for (unsigned core = 0; core < cores_; ++core) {
    part += part_of(engines_, engine,
                    [&](const auto& one) { return has_all(one) || std::ranges::contains(one.partition.cores, core); });
  }
  return part / cores_;
}

Gauges::Reading Gauges::read(const std::vector<gpu::Card>& cards, std::span<const Activity> activity, Instant now) {
  const double seconds = seconds_of(now - std::exchange(read_at_, now));
  Reading reading{.engines = std::vector<Share>(engines_.size())};
  const auto divide = [&](std::optional<double> watts, auto part_of_engine) {
    if (!watts) return;
    add(reading.watts, *watts);
    for (std::size_t i = 0; i < engines_.size(); ++i) {
      if (const double part = part_of_engine(engines_[i]); part > 0) add(reading.engines[i].watts, *watts * part);
    }
  };
  divide(cpu_watts(seconds), [&](const auto& engine) { return part_of_cpu(engine); });
  for (const auto& card : cards) {
    divide(card_watts(card, seconds), [&](const auto& engine) { return part_of_card(engine, card); });
  }

  const bool has_children = std::ranges::any_of(activity, [](const Activity& one) { return one.session > 0; });
  const auto processes = has_children ? list_processes() : std::vector<ProcessFacts>{};
  for (std::size_t i = 0; i < engines_.size(); ++i) {
    Share& share = reading.engines[i];
    const double busy = seconds_of(activity[i].slot_time - std::exchange(slot_times_[i], activity[i].slot_time));
    if (busy > 0 && share.watts) slot_watts_[i] = *share.watts / std::max(busy / seconds, 1.0);
    share.slot_watts = slot_watts_[i];
    share.memory = gpu_memory_of(engines_[i], cards);
    if (share.memory || activity[i].session == 0) continue;
    for (const auto& process : processes) {
      if (process.session == activity[i].session && process.id != process.session) {
        add(share.memory, process.resident_bytes);
      }
    }
  }
  return reading;
}

}  // namespace linegate::node
