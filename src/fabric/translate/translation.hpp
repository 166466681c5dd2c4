#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/base/expected.hpp"
#include "fabric/dialect/request.hpp"

/// Between chat completions, Anthropic's messages and stateless Responses, in any direction.
namespace linegate::translate {

[[nodiscard]] constexpr bool is_translatable(dialect::Endpoint endpoint) noexcept {
  using dialect::Endpoint;
  return endpoint == Endpoint::chat || endpoint == Endpoint::messages || endpoint == Endpoint::responses;
}

/// What a backend wants.
struct Terms {
  dialect::Endpoint endpoint = dialect::Endpoint::chat;
  std::string_view model;  // Raw.
  bool completion_tokens_field = false;
  /// For a request that has no limit, when the backend's API demands one.
  std::uint64_t usual_limit = 0;
};

/// What the reply needs to know of the request. It does not point into the request.
struct Asked {
  dialect::Endpoint endpoint = dialect::Endpoint::chat;
  bool stream = false;
  bool asks_usage = false;
  bool shows_reasoning = true;
  /// Of a message that the model is to continue: its first bytes as plain text, and its whole size.
  Buffer prefill;
  std::size_t prefill_bytes = 0;
  /// For Responses: the members that a response repeats, each followed by a comma.
  Buffer echo;
  /// For Responses: an object from the upstream name of each tool that is not a plain function, to its own terms.
  Buffer renamed;
};

struct Translation {
  Buffer body;
  Asked asked;
};

/// The same request in the backend's API; the same input gives the same bytes. The failure names the thing that has
/// no counterpart, to follow "cannot take".
[[nodiscard]] Expected<Translation> translate_request(const dialect::RequestFacts& facts, const Terms& terms);

/// Whether `id` is that of a translated response or one of its items, which no backend has stored.
[[nodiscard]] bool is_translated_id(std::string_view id) noexcept;

}  // namespace linegate::translate
