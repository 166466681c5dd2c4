#pragma once

#include <deque>
#include <list>

#include "common/http/server.hpp"
#include "guard/loop/engine.hpp"
#include "guard/triage/adviser.hpp"

namespace linegate::control {

/// Lines for the operator, from any thread but the real-time ones. A blocked terminal loses the oldest.
class News {
 public:
  void add(std::string line);
  [[nodiscard]] std::deque<std::string> take();

 private:
  std::mutex lock_;
  std::deque<std::string> lines_;
};

/// The settings that only a running guard needs, since they may read secrets.
struct DeskConfig {
  std::optional<triage::Config> triage;
  std::optional<loop::Address> metrics;
};
[[nodiscard]] Expected<DeskConfig> read_desk_config(const files::Setting& root);

/// All that the guard does for the world outside, on one ordinary thread: it hands out the rings, answers the control
/// socket, serves metrics and runs triage.
class Desk final : private http::Handler {
 public:
  /// All must outlive it.
  Desk(const Config& config, const DeskConfig& own, Engine& engine, News& news);
  ~Desk() override;
  [[nodiscard]] Expected<void> start();

  /// Any thread may call these.
  [[nodiscard]] Status status();
  void count_record() noexcept { ++records_; }

 private:
  struct Caller {
    Descriptor connection;
    Instant since;
    std::uint64_t reset = 0;  // The request whose answer it waits for.
  };

  void tick();
  void triage(const Pulse& pulse);
  void note(const Expected<triage::Advice>& advice);
  /// True when it is done with the caller.
  bool serve(Caller& caller, const Status& status);
  loop::Task<> handle(http::Exchange& exchange) override;
  loop::Task<> refuse(http::Exchange& exchange, const http::BadRequest& bad) override;

  const Config& config_;
  const DeskConfig& own_;
  Engine& engine_;
  News& news_;
  loop::Loop loop_;
  loop::Timer timer_;
  http::Server server_;
  std::unique_ptr<loop::Listener> listener_;
  std::optional<triage::Adviser> adviser_;
  Descriptor door_;
  std::list<Caller> callers_;
  Pulse reported_;  // At the last report to triage.
  Instant next_summary_;
  std::string headline_;

  std::mutex advice_lock_;
  std::optional<triage::Advice> advice_;
  std::atomic<std::uint64_t> records_ = 0, advice_refused_ = 0;
  std::thread thread_;
};

struct Answer {
  bool granted = false;
  std::string text;
};
/// Asks the guard that runs in `folder` for "status", "stop" or "reset".
[[nodiscard]] Expected<Answer> ask_guard(const std::filesystem::path& folder, std::string_view request);

}  // namespace linegate::control
