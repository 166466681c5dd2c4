#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"

namespace linegate::dialect {

/// A request to /v1/embeddings, for whoever answers it. Every view is a raw string in the body.
struct EmbeddingsRequest {
  static constexpr std::size_t inputs_max = 2048;

  std::vector<std::string_view> inputs;
  bool wants_base64 = false;
  std::optional<std::uint64_t> dimensions;
};

/// `body` has passed `read_request`. The failure is a sentence for the client.
[[nodiscard]] Expected<EmbeddingsRequest> read_embeddings(std::string_view body);

}  // namespace linegate::dialect
