#include "gate/store/tally.hpp"

namespace linegate::store {

void Tally::add(Day when, const Totals& totals) noexcept {
  if (when > day) {
    if (month_of(when) > day) spent_in_month = 0;
    spent_on_day = 0;
    day = when;
  }
  spent += totals.spent();
  if (when >= month_of(day)) spent_in_month += totals.spent();
  if (when == day) spent_on_day += totals.spent();
  waste += totals.waste_charge();
  requests += totals.requests;
  input_tokens += totals.input_tokens;
  output_tokens += totals.output_tokens;
}

std::array<std::pair<Day, Totals>, 3> Tally::since(Tally earlier) const noexcept {
  earlier.add(day, {});
  const Money on_day = spent_on_day - earlier.spent_on_day;
  const Money in_month = spent_in_month - earlier.spent_in_month;
  Totals rest{.cost = spent - earlier.spent - in_month - (waste - earlier.waste),
              .requests = requests - earlier.requests,
              .input_tokens = input_tokens - earlier.input_tokens,
              .output_tokens = output_tokens - earlier.output_tokens};
  rest.first_waste.front().charge = waste - earlier.waste;
  return {{{day, {.cost = on_day}},
           {month_of(day), {.cost = in_month - on_day}},
           {month_of(day) - std::chrono::days{1}, rest}}};
}

}  // namespace linegate::store
