#pragma once

#include <filesystem>
#include <memory>

#include "common/serving/process.hpp"
#include "node/config/settings.hpp"

namespace linegate::node {

/// A node with all its parts, serving. The thread that made the `Signals` owns it. Dropping it cuts its requests.
class Running {
 public:
  [[nodiscard]] static Expected<std::unique_ptr<Running>> start(Settings settings);
  struct Parts;
  explicit Running(std::unique_ptr<Parts> parts);
  ~Running();

  /// Whether every engine that the node runs itself is warm. The failure is that of one which did not start.
  [[nodiscard]] Expected<bool> is_warm() const;

  /// After SIGTERM it lets requests finish, until the time-out or another signal.
  void stop(const serving::Signals& signals, int signal);

 private:
  std::unique_ptr<Parts> parts_;
};

/// Reads a node's own file.
[[nodiscard]] Expected<Settings> load(const std::filesystem::path& config_file);

/// Runs a node until SIGTERM or SIGINT. Call it before the program has other threads.
[[nodiscard]] Expected<void> serve(const std::filesystem::path& config_file);

}  // namespace linegate::node
