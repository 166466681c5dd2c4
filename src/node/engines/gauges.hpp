#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpu/telemetry.hpp"
#include "node/config/settings.hpp"

namespace linegate::node {

/// Reads power and memory, and divides them among engines. Its calls block for milliseconds.
class Gauges {
 public:
  /// `powercap` is where the kernel shows RAPL, and `cores` is how many the machine has.
  Gauges(std::span<const EngineSettings> engines, std::filesystem::path powercap, unsigned cores);

  /// What one engine is doing.
  struct Activity {
    pid_t session = 0;
    Duration slot_time{};
  };
  struct Share {
    std::optional<std::uint64_t> memory;
    std::optional<double> watts;
    std::optional<double> slot_watts;  // As of the last reading during which a request ran.
  };
  struct Reading {
    std::optional<double> watts;  // Of all cards and CPU packages that can be read.
    std::vector<Share> engines;
  };

  /// Power is the mean since the reading before. `activity` has one entry for each engine.
  [[nodiscard]] Reading read(const std::vector<gpu::Card>& cards, std::span<const Activity> activity, Instant now);

 private:
  [[nodiscard]] std::optional<double> cpu_watts(double seconds);
  [[nodiscard]] std::optional<double> card_watts(const gpu::Card& card, double seconds);
  [[nodiscard]] double part_of_card(const EngineSettings& engine, const gpu::Card& card) const;
  [[nodiscard]] double part_of_cpu(const EngineSettings& engine) const;

  std::span<const EngineSettings> engines_;
  std::filesystem::path powercap_;
  unsigned cores_;
  Instant read_at_;
  std::map<std::string, std::uint64_t> energy_;  // The last count of each package and card.
  std::vector<Duration> slot_times_;
  std::vector<std::optional<double>> slot_watts_;
};

}  // namespace linegate::node
