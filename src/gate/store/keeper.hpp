#pragma once

#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "gate/store/store.hpp"

namespace linegate::store {

using Log = std::function<void(std::string_view)>;

/// A thread that runs `step`, with `period` between. `log` hears when the step begins to fail, and when it works again.
[[nodiscard]] std::jthread repeat(Duration period, std::string_view consequence, Log log, std::function<void()> step);

/// The threads that drain, sync, fold and trim a store. Each step has its own, so a slow disk or a long statement
/// holds up none of the steps before it.
class Keeper {
 public:
  Keeper(Store& store, Log log);
  /// Folds what is left.
  ~Keeper();

 private:
  Store& store_;
  Log log_;
  std::vector<std::jthread> threads_;
};

}  // namespace linegate::store
