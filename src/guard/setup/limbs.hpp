#pragma once

#include "guard/setup/description.hpp"

namespace linegate::setup {

/// A serial run of commanded joints, and the fingers on it. It points into its `Tree`.
struct Limb {
  std::string base, tip;
  std::vector<const TreeJoint*> joints;
  std::vector<const TreeJoint*> fingers;
};

struct Anatomy {
  std::vector<Limb> limbs;
  /// Joints that move and are in no limb: wheels, passive joints, and those that lead to no given tip.
  std::vector<const TreeJoint*> left_out;
};

/// Splits a robot into limbs where its tree forks, and tells fingers by their names or by how they branch. With
/// `tips`, the limbs are those that lead to these links.
[[nodiscard]] Expected<Anatomy> anatomy_of(const Tree& tree, const std::vector<std::string>& tips,
                                           const std::set<std::string>& passive_joints);

}  // namespace linegate::setup
