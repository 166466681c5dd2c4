#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "common/loop/quota.hpp"
#include "node/channel/report.hpp"
#include "node/engines/adapters.hpp"
#include "node/engines/confine.hpp"
#include "node/engines/driver.hpp"

namespace linegate::node {

/// One resident model. `supervise` and `stop` belong to one loop; any thread may call the rest.
class Engine {
 public:
  /// `on_change` is called on that loop when it becomes ready or stops being so.
  Engine(const EngineSettings& settings, Controls controls, http::Client& client, loop::Loop& loop,
         std::function<void()> on_change);

  /// Starts it, warms it, watches it and starts it again, until `stop`. Then it ends it.
  loop::Task<> supervise();
  void stop();

  [[nodiscard]] const EngineSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] std::string_view escaped_model() const noexcept { return escaped_model_; }
  /// Null unless it is ready. Its path ends in /v1.
  [[nodiscard]] std::shared_ptr<const relay::Target> target() const;
  /// In tokens.
  [[nodiscard]] loop::Quota& cache() noexcept { return cache_; }
  [[nodiscard]] Adapters& adapters() noexcept { return adapters_; }
  [[nodiscard]] std::optional<std::size_t> find_adapter(std::string_view name) const noexcept;

  struct Leave {
    bool ran;
    void operator()(Engine* engine) const noexcept { engine->count(ran, -1); }
  };
  /// Counts a request for as long as it lasts.
  using Presence = std::unique_ptr<Engine, Leave>;
  [[nodiscard]] Presence waiting() noexcept;
  [[nodiscard]] Presence running() noexcept;

  /// With no memory or power.
  [[nodiscard]] EngineReport report() const;
  /// The running time of all requests so far, added up.
  [[nodiscard]] Duration slot_time() const;
  /// Of its processes, or 0.
  [[nodiscard]] pid_t session() const;

 private:
  class Run;

  void count(bool running, int change) noexcept;
  void enter(std::string_view state, std::shared_ptr<const relay::Target> target = nullptr);

  const EngineSettings& settings_;
  const Controls controls_;
  std::string escaped_model_;
  http::Client& client_;
  loop::Waiter waiter_;
  std::function<void()> on_change_;
  loop::Quota cache_;
  Adapters adapters_;

  mutable std::mutex mutex_;
  EngineReport report_;
  std::shared_ptr<const relay::Target> target_;
  pid_t session_ = 0;
  Duration slot_time_{};
  Instant counted_at_;
};

}  // namespace linegate::node
