#pragma once

// urdfdom's model, for the readers in this folder.

#include <urdf_model/model.h>
#include <urdf_world/types.h>

#include "common/base/expected.hpp"
#include "guard/robot/geometry.hpp"

namespace linegate::guard {

/// urdfdom goes on after a broken element, which would leave a link too light or too small. So a file is refused too if
/// urdfdom's complaints hold the words `needed`.
[[nodiscard]] Expected<urdf::ModelInterfaceSharedPtr> parse_urdf(const std::string& xml, std::string_view needed);

inline Vec3 vector_of(const urdf::Vector3& v) { return {v.x, v.y, v.z}; }
[[nodiscard]] Frame frame_of(const urdf::Pose& pose);

}  // namespace linegate::guard
