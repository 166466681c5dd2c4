#pragma once

#include <array>

#include "common/base/expected.hpp"
#include "common/seal/seal.hpp"
#include "gate/store/charge.hpp"
#include "gate/store/place.hpp"

namespace linegate::request {

/// Each tenant's `cache_salt`, which keeps its prefix cache at an engine apart from the others'. All come from one
/// secret in the data folder, so they stay the same after a restart, and at every gate of a fleet.
class Salts {
 public:
  [[nodiscard]] static Expected<Salts> open(const store::Place& place);

  /// A JSON string, with its quotes.
  [[nodiscard]] std::array<char, 66> of(store::TenantId tenant) const noexcept;

 private:
  seal::Digest secret_{};
};

}  // namespace linegate::request
