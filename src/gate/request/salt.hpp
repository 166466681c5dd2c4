#pragma once

#include <array>
#include <filesystem>

#include "common/base/expected.hpp"
#include "common/seal/seal.hpp"
#include "gate/store/charge.hpp"

namespace linegate::request {

/// Each tenant's `cache_salt`, which keeps its prefix cache at an engine apart from the others'. All come from one
/// secret in the data folder, so they stay the same after a restart.
class Salts {
 public:
  [[nodiscard]] static Expected<Salts> open(const std::filesystem::path& data);

  /// A JSON string, with its quotes.
  [[nodiscard]] std::array<char, 66> of(store::TenantId tenant) const noexcept;

 private:
  seal::Digest secret_{};
};

}  // namespace linegate::request
