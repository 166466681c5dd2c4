#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "guard/robot/geometry.hpp"

namespace linegate::guard {

/// The most moving joints in one chain, mimics included. A longer chain is refused at load.
inline constexpr std::size_t joints_max = 16;
inline constexpr double unbounded = std::numeric_limits<double>::infinity();

/// One number for each commanded joint, from base to tip. Entries past the chain's last joint mean nothing.
using Joints = std::array<double, joints_max>;

struct Inertia {
  double mass = 0;
  Vec3 centre{};
  Mat3 about_centre{};

  /// Joins `other`, which is given in the frame `here_from_other`.
  void add(const Inertia& other, const Frame& here_from_other) noexcept;
};

/// All that one joint moves rigidly. Its frame is turned so that the joint's axis is z.
struct Body {
  Frame parent_from_joint = same_frame;
  Inertia inertia;
  bool slides = false;
  /// It stands at `ratio * position[joint] + offset`: 1 and 0 unless it mimics.
  std::size_t joint = 0;
  double ratio = 1;
  double offset = 0;
};

/// A commanded joint, with the URDF's limits narrowed by those of its mimics. An absent limit is zero.
struct Joint {
  std::string name;
  bool slides = false;
  double low = 0;  // Infinite for a continuous joint, as is `high`.
  double high = 0;
  double velocity = 0;
  double effort = 0;
  /// Of its motor and gears, as the joint feels it. A URDF does not say.
  double rotor_inertia = 0;
};

/// A serial chain from a base link to a tip link.
struct Chain {
  std::vector<Joint> joints;
  std::vector<Body> bodies;
  Frame last_from_tip = same_frame;

  [[nodiscard]] bool has_inertia() const noexcept {
    for (const Body& body : bodies) {
      if (body.inertia.mass > 0) return true;
    }
    return false;
  }
};

}  // namespace linegate::guard
