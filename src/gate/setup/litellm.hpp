#pragma once

#include "gate/setup/draft.hpp"

namespace linegate::setup {

/// Converts the configuration of a LiteLLM proxy. Every setting of it that is not carried over gets a note. It never
/// reads the environment: a reference to it stays a reference.
[[nodiscard]] Expected<Draft> read_litellm(const std::filesystem::path& file);

}  // namespace linegate::setup
