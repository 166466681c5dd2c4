#pragma once

#include <optional>
#include <string_view>

#include "common/base/time.hpp"

namespace linegate::cache {

/// The directives of Cache-Control (RFC 9111) that bear on a private cache.
struct Control {
  bool no_store = false;
  bool no_cache = false;
  bool only_if_cached = false;
  std::optional<Duration> max_age;

  /// Adds those of one field. An age that cannot be read counts as zero.
  void read(std::string_view field) noexcept;

  /// Whether the client will take an answer that a model gave earlier.
  [[nodiscard]] bool reuses() const noexcept { return !no_store && !no_cache && max_age != 0s; }
};

}  // namespace linegate::cache
