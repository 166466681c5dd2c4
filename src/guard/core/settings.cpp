#include "guard/core/settings.hpp"

#include <algorithm>
#include <numbers>

namespace linegate::guard {

using files::Setting;

constexpr double limit_max = 1e30;

double positive(const Setting& setting) {
  const double value = setting.number();
  if (!(value > 0 && value <= limit_max)) {
    setting.fail(fmt::format("{} is {}, which is not a limit; write \"{}: ...\" with a finite number above zero",
                             setting.name(), setting.text(), setting.key()));
  }
  return value;
}

double positive_or(const Setting& setting, double otherwise) { return setting ? positive(setting) : otherwise; }

std::vector<double> numbers_of(const Setting& setting, std::size_t count, std::string_view example) {
  std::vector<double> numbers;
  for (const Setting& item : setting.items()) numbers.push_back(item.number());
  if (numbers.size() != count || !std::ranges::all_of(numbers, [](double x) { return std::abs(x) <= limit_max; })) {
    setting.fail(
        fmt::format("{} must be {} finite numbers; write \"{}: {}\"", setting.name(), count, setting.key(), example));
  }
  return numbers;
}

Vec3 vector_of(const Setting& setting) {
  const auto numbers = numbers_of(setting, 3, "[x, y, z]");
  return {numbers[0], numbers[1], numbers[2]};
}

Mat3 rotation_in(const Setting& rpy) {
  if (!rpy) return identity;
  const Vec3 angles = vector_of(rpy);
  if (std::max({std::abs(angles.x), std::abs(angles.y), std::abs(angles.z)}) > 2 * std::numbers::pi + 0.01) {
    rpy.fail(fmt::format("{} is in radians; these look like degrees", rpy.name()));
  }
  return rotation_of_rpy(angles);
}

Vec3 normal_of(const Setting& setting) {
  const Vec3 given = vector_of(setting);
  if (!(norm(given) > 0)) setting.fail(setting.name() + " is zero; it must point to the side that is allowed");
  return given * (1 / norm(given));
}

}  // namespace linegate::guard
