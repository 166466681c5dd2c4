#pragma once

#include <stdexcept>
#include <type_traits>

#include "common/base/expected.hpp"

namespace linegate::store {

/// Thrown when a disk or a database fails, so that a transaction reads as a straight list. Never on the request path.
struct Failure : std::runtime_error {
  template <class... Args>
  explicit Failure(fmt::format_string<Args...> text, Args&&... args)
      : std::runtime_error(fmt::format(text, std::forward<Args>(args)...)) {}
};

/// Returns the result of `work`, or the message of the `Failure` or filesystem error that stopped it.
template <class Work>
[[nodiscard]] Expected<std::invoke_result_t<Work>> attempt(Work work) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::runtime_error& error) {
    return unexpected(std::string{error.what()});
  }
}

}  // namespace linegate::store
