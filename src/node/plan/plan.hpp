#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::node {

struct PlanAsk {
  std::string card;  // One of `card_names`. Empty for the cards that this machine has.
  std::size_t count = 1;
};

struct Plan {
  std::string text;
  bool fits = false;
};

[[nodiscard]] std::vector<std::string> card_names();

/// A MIG layout for the engines in a node's or a gate's file, and the commands that would make it. It changes nothing.
[[nodiscard]] Expected<Plan> plan_file(const std::filesystem::path& file, const PlanAsk& ask);

}  // namespace linegate::node
