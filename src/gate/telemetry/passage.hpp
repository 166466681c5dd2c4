#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/time.hpp"
#include "gate/store/charge.hpp"
#include "gate/telemetry/trace.hpp"

namespace linegate::telemetry {

/// The error of a request whose client went away.
constexpr std::string_view client_left = "client_left";

/// What kind of request it was, and how it ended. Each value is a constant or a name from the configuration, never a
/// client's text, so there are few kinds. One that does not apply is empty.
struct Labels {
  std::string_view method;
  std::string_view path;
  std::string_view operation;  // Empty unless the path takes a prompt.
  std::string_view provider;
  std::string_view line;
  std::string_view route;
  std::string_view backend;
  std::string_view model;
  std::string_view reason;  // What chose the route or the answer.
  std::string_view detour;  // Why it went to another backend than that choice.
  std::string_view error;
  int status = 0;

  bool operator==(const Labels&) const = default;
};

/// The figures of one request. It holds nothing of the prompt or the reply.
struct Passage {
  store::RequestId id;
  store::Money cost = 0;                // Of tokens and waste.
  const std::string* tenant = nullptr;  // These two live as long as the gate.
  const std::string* agent = nullptr;
  Instant began;
  Instant sent;         // When the first attempt began, if `attempts` is not 0.
  Instant first_token;  // Of a stream. Zero if there was none.
  Instant ended;
  Trace trace;
  double saved = 0;  // What a model would have cost, for Line A.
  float watts = 0;   // Of its slot, with cooling.
  float score = 0;   // The classifier's, if it was asked.
  std::uint32_t waste_ms = 0;
  std::uint32_t input_tokens = 0;
  std::uint32_t cached_tokens = 0;
  std::uint32_t output_tokens = 0;
  std::uint8_t attempts = 0;
  bool charged = false;
  bool estimated = false;  // The backend did not report the tokens.
  bool stream = false;
  bool batch = false;
  std::uint8_t replica_size = 0;
  std::array<char, 74> replica{};  // The start of its name.

  [[nodiscard]] std::string_view replica_name() const noexcept { return {replica.data(), replica_size}; }
};

[[nodiscard]] constexpr double units_of(store::Money amount) noexcept {
  return static_cast<double>(amount) / static_cast<double>(store::money_unit);
}

}  // namespace linegate::telemetry
