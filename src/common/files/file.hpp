#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "common/base/expected.hpp"

namespace linegate::files {

/// The bytes of a file or a pipe. One that is larger than `bytes_max` is refused.
[[nodiscard]] Expected<std::string> read_file(const std::filesystem::path& path, std::size_t bytes_max);

}  // namespace linegate::files
