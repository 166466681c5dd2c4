#pragma once

// What a robot's URDF, its SRDF and MoveIt's joint_limits.yaml say, beyond what the guard itself reads from a URDF.

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::setup {

/// The limits that one file states for one joint.
struct Stated {
  std::optional<double> low, high, velocity, acceleration, jerk, torque;
};

struct TreeJoint {
  std::string name, type, parent, child;
  std::string leader;  // The joint that it mimics, or empty.
  Stated more;         // The safety controller's range, and the acceleration and jerk that some URDFs add.

  [[nodiscard]] bool is_free() const { return type == "floating" || type == "planar"; }
  [[nodiscard]] bool is_commanded() const { return type != "fixed" && !is_free() && leader.empty(); }
};

struct Tree {
  std::string xml;
  std::string root;
  /// Each link, and the joints that hang from it.
  std::map<std::string, std::vector<TreeJoint>> below;
  bool has_collision_shapes = false;
  bool has_collision_meshes = false;
};

struct Semantics {
  /// Links that are not checked against each other.
  std::set<std::pair<std::string, std::string>> disabled_pairs;
  std::set<std::string> passive_joints;
  /// Those that the SRDF names and the URDF lacks.
  std::set<std::string> unknown_links;
};

/// For xacro, these two fail with the command that expands it.
[[nodiscard]] Expected<Tree> read_urdf(const std::filesystem::path& file);
[[nodiscard]] Expected<Semantics> read_srdf(const std::filesystem::path& file, const Tree& tree);

/// By the joint's name.
[[nodiscard]] Expected<std::map<std::string, Stated>> read_joint_limits(const std::filesystem::path& file);

/// As one word of a shell's command.
[[nodiscard]] std::string for_shell(const std::string& text);

}  // namespace linegate::setup
