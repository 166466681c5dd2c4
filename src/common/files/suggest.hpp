#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace linegate::files {

/// The end of a message about an unknown name: `; did you mean "gpu"?`, or else a short list of the choices.
[[nodiscard]] std::string suggest(std::string_view wrong, const std::vector<std::string_view>& choices);

}  // namespace linegate::files
