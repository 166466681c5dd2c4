#pragma once

#include <optional>

#include "guard/bus/config.hpp"
#include "guard/record/setup.hpp"

/// The guard as a process of its own, between a policy and a driver or a bus.
namespace linegate::control {

inline constexpr std::size_t chunk_rows_max = 128;

/// The CAN message that carries the safe command.
struct CanOutput {
  std::size_t source = 0;
  std::uint32_t id = 0;
  std::size_t bytes = 0;
  std::vector<bus::Signal> values;  // One for each of the guard's outputs.
  std::optional<bus::Signal> verdict, brakes;
  std::optional<bus::Protection> e2e;
};

struct Config {
  record::Setup setup;
  record::RecorderConfig recorder;
  bus::Config buses;
  std::filesystem::path folder;  // Of the rings, the control socket and the recorder's tape.
  /// The watched signal for each of the guard's outputs. Empty when a driver sends the state.
  std::vector<std::size_t> positions, velocities;
  bool needs_velocity = false;
  std::optional<CanOutput> output;
  int priority = 80;
  int core = -1;

  [[nodiscard]] const guard::Config& guard() const noexcept { return *setup.config; }
  [[nodiscard]] Duration period() const noexcept { return guard().timing.period; }
};

[[nodiscard]] Expected<Config> load_config(const std::filesystem::path& file);
[[nodiscard]] Expected<Config> config_of(record::Setup setup, const std::filesystem::path& file,
                                         const bus::DbcLoader& load_dbc);
/// Where the guard that runs `file` listens. It reads no other file.
[[nodiscard]] Expected<std::filesystem::path> folder_of(const std::filesystem::path& file);

}  // namespace linegate::control
