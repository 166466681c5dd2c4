#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "fabric/templates/template.hpp"

namespace linegate::learn {

struct Sample {
  Kept prompt;
  Kept answer;
};

/// Two hashes that exchanges of one shape are likely to share, whatever fills their slots. The first passes over
/// numbers and what the answer copies. The second allows for a word that the answer ignores too.
[[nodiscard]] std::array<std::uint64_t, 2> fingerprints(std::string_view prompt, std::string_view answer);

/// A template that gives each sample's answer from constants and copies of slots, if there is one. Its constants are in
/// every sample. A slot that the answer ignores is at most one word, since free text could say anything.
[[nodiscard]] std::optional<templates::Spec> generalise(std::span<const Sample> samples);

}  // namespace linegate::learn
