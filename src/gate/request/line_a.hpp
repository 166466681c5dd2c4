#pragma once

#include <filesystem>
#include <memory>

#include "gate/cache/cache.hpp"
#include "gate/learn/background.hpp"
#include "gate/tenants/tenants.hpp"

namespace linegate::request {

/// What Line A keeps while the gate runs. Any thread may use it.
struct LineA {
  /// `tenants` outlives it.
  [[nodiscard]] static Expected<std::unique_ptr<LineA>> open(const std::filesystem::path& data, learn::Rules rules,
                                                             tenants::Tenants& tenants);

  cache::Cache cache;
  std::unique_ptr<learn::Background> learner;
  std::jthread sharing;  // In a fleet.
};

[[nodiscard]] constexpr learn::Consent consent_of(const tenants::TenantPolicy& policy) noexcept {
  if (policy.retention == tenants::Retention::none || policy.learning == tenants::Learning::off)
    return learn::Consent::none;
  return policy.learning == tenants::Learning::shared ? learn::Consent::sharing : learn::Consent::own_use;
}

}  // namespace linegate::request
