#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace linegate::store {

/// Trillionths of the operator's currency, so that a price of six decimals a million tokens is exact for one token.
using Money = __int128;

constexpr Money money_unit = 1'000'000'000'000;
/// The most that can be written in a setting or a top-up.
constexpr Money money_max = money_unit * 1'000'000'000'000'000;
/// Stands for "no limit". No sum of real amounts comes near it.
constexpr Money unlimited = Money{1} << 125;

/// Reads "25", "0.10" or "1e-6", to the nearest trillionth. Nothing when negative or above `money_max`.
[[nodiscard]] std::optional<Money> parse_money(std::string_view text) noexcept;

/// Exact, with at least two decimals: "25.00", "0.0000013".
[[nodiscard]] std::string format_money(Money amount);

}  // namespace linegate::store
