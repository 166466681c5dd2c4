#pragma once

#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "gate/store/store.hpp"

namespace linegate::store {

/// The threads that drain, sync, fold and trim a store. Each step has its own, so a slow disk or a long statement
/// holds up none of the steps before it.
class Keeper {
 public:
  /// `log` hears when a step begins to fail, and when it works again.
  Keeper(Store& store, std::function<void(std::string_view)> log);
  /// Folds what is left.
  ~Keeper();

 private:
  void repeat(Duration period, std::string_view consequence, std::function<void()> step);

  Store& store_;
  std::function<void(std::string_view)> log_;
  std::vector<std::jthread> threads_;
};

}  // namespace linegate::store
