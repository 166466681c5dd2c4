#pragma once

#include <string>

#include "common/base/expected.hpp"
#include "guard/robot/chain.hpp"

namespace linegate::guard {

/// The chain from the link `base` to the link `tip` of a URDF's text. An empty `base` means the root, and an empty
/// `tip` the only leaf. A link off the chain, such as a finger, adds its mass to the body that carries it, with its
/// joint at zero.
[[nodiscard]] Expected<Chain> chain_of_urdf(const std::string& xml, const std::string& base, const std::string& tip);

/// Where `link` stands in the frame of the URDF's root. Fails if a joint between them moves.
[[nodiscard]] Expected<Frame> root_from_link(const std::string& xml, const std::string& link);

}  // namespace linegate::guard
