#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "common/loop/waiter.hpp"
#include "fabric/flow/messages.hpp"
#include "fabric/watchdog/edition.hpp"

namespace linegate::ingest {

/// The gates' packs, by which the watchdog judges a declared domain. Any thread may call.
class Editions {
 public:
  /// Waits a few seconds for one that is not here, after calling `ask`. Null if it cannot be had, or if this node
  /// would not read a request as its gate does: then nothing can be proved.
  loop::Task<std::shared_ptr<const watchdog::Edition>> get(loop::Waiter& waiter, std::string id,
                                                           std::function<bool()> ask);
  /// A gate's answer.
  void take(flow::Pack pack);

 private:
  struct Shelf;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Shelf>> shelves_;  // Oldest first.
};

}  // namespace linegate::ingest
