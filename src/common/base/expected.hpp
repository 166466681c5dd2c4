#pragma once

#include <fmt/format.h>

#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace linegate {

/// A value, or the reason why there is none. The default reason is a message for a person.
template <class T, class Reason = std::string>
using Expected = tl::expected<T, Reason>;

template <class Reason>
[[nodiscard]] constexpr auto unexpected(Reason&& reason) {
  return tl::make_unexpected(std::forward<Reason>(reason));
}

/// A failure whose reason is a message for a person: where, what, and how to fix it.
template <class... Args>
[[nodiscard]] tl::unexpected<std::string> failure(fmt::format_string<Args...> text, Args&&... args) {
  return tl::make_unexpected(fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace linegate
