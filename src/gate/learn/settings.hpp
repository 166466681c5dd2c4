#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/files/yaml.hpp"
#include "fabric/templates/set.hpp"
#include "gate/cache/cache.hpp"

namespace linegate::learn {

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

/// Templates that some tenants have to themselves, and those that tenants have in common. A set is never empty.
struct Library {
  ByName<std::shared_ptr<const templates::Set>> own;
  std::shared_ptr<const templates::Set> common;

  [[nodiscard]] const std::shared_ptr<const templates::Set>& of(std::string_view tenant) const noexcept {
    static const std::shared_ptr<const templates::Set> none;
    const auto found = own.find(tenant);
    return found == own.end() ? none : found->second;
  }
};

struct Rules {
  Duration min_age = 25h;
  std::size_t templates_max = 1000;  // For each tenant. Then the candidate with least evidence is dropped.
  /// The first of its group, for each tenant that is related to others. A group counts as one towards sharing.
  ByName<std::string> group_of;
  /// For each backend, what the configuration says of its model. A change demotes what was learned from it.
  ByName<std::string> models;
};

/// All of the configuration that is about Line A.
struct Settings {
  Library written;
  cache::Limits cache;
  Rules rules;
  double audit = 0.01;
  Duration client_max_age = 5min;
};

/// Reads `templates`, `tables`, `cache` and `learner` from the top of the configuration, and leaves `rules.models`
/// to the caller. Throws `files::BadSetting`.
[[nodiscard]] Settings read_settings(const files::Setting& root);

}  // namespace linegate::learn
