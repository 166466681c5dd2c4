#pragma once

#include <span>
#include <string_view>

namespace linegate::dashboard {

struct Asset {
  std::string_view name;
  std::string_view bytes;
};

/// The files in page/, as they were when this was built.
[[nodiscard]] std::span<const Asset> assets() noexcept;

}  // namespace linegate::dashboard
