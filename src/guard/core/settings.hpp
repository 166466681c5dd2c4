#pragma once

// Numbers and vectors in a guard's configuration. Each reader throws `files::BadSetting`.

#include "common/files/yaml.hpp"
#include "guard/robot/geometry.hpp"

namespace linegate::guard {

[[nodiscard]] double positive(const files::Setting& setting);
[[nodiscard]] double positive_or(const files::Setting& setting, double otherwise);
[[nodiscard]] std::vector<double> numbers_of(const files::Setting& setting, std::size_t count,
                                             std::string_view example);
[[nodiscard]] Vec3 vector_of(const files::Setting& setting);
/// Of unit length.
[[nodiscard]] Vec3 normal_of(const files::Setting& setting);
/// No turn when the setting is absent.
[[nodiscard]] Mat3 rotation_in(const files::Setting& rpy);

}  // namespace linegate::guard
