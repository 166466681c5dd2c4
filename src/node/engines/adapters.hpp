#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/base/expected.hpp"
#include "common/loop/waiter.hpp"

namespace linegate::node {

/// Which of an engine's adapters are loaded, and which should be next. One that is in use is never unloaded, and the
/// one used longest ago goes first. It does no I/O: its owner takes each step. Any thread may call.
class Adapters {
 public:
  /// `wake` is called, under a lock, when there may be a step to take.
  Adapters(std::size_t count, std::size_t loaded_max, std::function<void()> wake);

  struct Release {
    std::size_t adapter;
    void operator()(Adapters* adapters) const noexcept;
  };
  /// Keeps an adapter loaded.
  using Use = std::unique_ptr<Adapters, Release>;

  /// Waits until it is loaded. The failure is why it was not, and is empty at the deadline or on cancellation.
  loop::Task<Expected<Use>> use(loop::Waiter& waiter, std::size_t adapter, Instant deadline);
  /// A request for it is on its way. It is loaded now if that displaces none that is in use.
  void expect(std::size_t adapter);

  struct Step {
    std::size_t adapter;
    bool loads;  // Or else unloads.
    bool operator==(const Step&) const = default;
  };
  /// Each is to be ended with `finish` before the next is asked for.
  [[nodiscard]] std::optional<Step> next();
  void finish(Step step, const Expected<void>& result);

  /// The engine has gone, so none is loaded. Those that were used last are expected again, and whoever waits fails.
  void forget(std::string_view why);

  [[nodiscard]] bool is_loaded(std::size_t adapter) const;

 private:
  enum class State : std::uint8_t { absent, loaded, leaving };
  struct Place {
    std::uint64_t since;
    std::function<void()> wake;
    std::optional<Expected<void>> result;
  };
  struct Entry {
    State state = State::absent;
    bool expected = false;
    std::uint64_t users = 0;
    std::uint64_t used_at = 0;
    std::list<Place*> line;
  };

  static void answer(Entry& entry, const Expected<void>& result);

  std::size_t loaded_max_;
  std::function<void()> wake_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::uint64_t clock_ = 0;
};

}  // namespace linegate::node
