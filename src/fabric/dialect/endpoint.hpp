#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace linegate::dialect {

enum class Dialect : std::uint8_t { openai, anthropic };

enum class Endpoint : std::uint8_t { chat, completions, embeddings, responses, messages, count_tokens };

struct EndpointFacts {
  Endpoint endpoint;
  std::string_view path;  // After /v1.
  Dialect dialect;
  std::string_view prompt_field;
  bool generates;
};

/// The only paths that take a prompt. Model servers have others that need no key, so nothing else is relayed.
constexpr std::array<EndpointFacts, 6> endpoints{{
    {Endpoint::chat, "/chat/completions", Dialect::openai, "messages", true},
    {Endpoint::completions, "/completions", Dialect::openai, "prompt", true},
    {Endpoint::embeddings, "/embeddings", Dialect::openai, "input", false},
    {Endpoint::responses, "/responses", Dialect::openai, "input", true},
    {Endpoint::messages, "/messages", Dialect::anthropic, "messages", true},
    {Endpoint::count_tokens, "/messages/count_tokens", Dialect::anthropic, "messages", false},
}};

constexpr const EndpointFacts& facts_of(Endpoint endpoint) noexcept {
  return endpoints[static_cast<std::size_t>(endpoint)];
}

}  // namespace linegate::dialect
