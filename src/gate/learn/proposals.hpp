#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/kept.hpp"
#include "common/base/time.hpp"

namespace linegate::learn {

/// Prompts on one subject that no route covers.
struct Proposal {
  std::string name;  // From the words that set them apart.
  double share = 0;  // Of the unfamiliar prompts that are kept.
  std::size_t size = 0;
  std::vector<Kept> examples;  // The most typical first.
};

/// The latest of one tenant's prompts that resembled no route.
class Unfamiliar {
 public:
  static constexpr std::size_t prompts_max = 500;
  static constexpr std::size_t prompt_bytes_max = 1000;  // A longer one makes a poor example, and is passed over.

  void add(Kept prompt, WallTime now);
  void forget_before(WallTime time);
  /// Groups them by the words that they share, the largest group first.
  [[nodiscard]] std::vector<Proposal> proposals() const;

 private:
  struct Prompt {
    Kept text;
    std::uint64_t hash;
    WallTime time;
  };
  std::deque<Prompt> prompts_;
};

}  // namespace linegate::learn
