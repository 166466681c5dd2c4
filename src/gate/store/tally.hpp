#pragma once

#include <array>
#include <utility>

#include "gate/store/charge.hpp"

namespace linegate::store {

/// All that one run of a gate has folded for one agent: enough for other gates to follow balances and budgets.
/// These bytes are the stored format.
struct Tally {
  Money spent = 0;
  Money spent_in_month = 0;  // That of `day`.
  Money spent_on_day = 0;
  Money waste = 0;
  std::uint64_t requests = 0;
  std::uint64_t input_tokens = 0;
  std::uint64_t output_tokens = 0;
  Day day;  // The latest.

  void add(Day when, const Totals& totals) noexcept;
  /// What was added since `earlier`, as totals on `day`, in the rest of its month, and before that.
  [[nodiscard]] std::array<std::pair<Day, Totals>, 3> since(Tally earlier) const noexcept;
};
static_assert(sizeof(Tally) == 96);

}  // namespace linegate::store
