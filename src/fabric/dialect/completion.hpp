#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/base/buffer.hpp"
#include "fabric/dialect/reply.hpp"
#include "fabric/dialect/request.hpp"

namespace linegate::dialect {

/// How a client wants its reply.
enum class Form : std::uint8_t { whole, stream, stream_with_usage };

[[nodiscard]] constexpr Form form_of(const RequestFacts& facts) noexcept {
  return !facts.stream ? Form::whole : facts.asks_usage ? Form::stream_with_usage : Form::stream;
}

/// Why a model stopped. `other` is a filter, a refusal or a fault.
enum class Finish : std::uint8_t { none, stop, tools, length, other };

/// What a model said, apart from the form in which it came. Every string is raw.
struct Completion {
  struct Call {
    Buffer id;
    Buffer name;
    Buffer arguments;
  };

  Buffer model;
  Buffer text;
  Buffer reasoning;
  std::vector<Call> calls;
  Finish finish = Finish::none;
  /// Whether these members hold all that was said, so that it can be written in another form.
  bool is_whole = true;

  /// Takes in a reply that was not streamed, or the data of each event in turn.
  void read(Endpoint endpoint, std::string_view json);
};

/// What makes a written reply unlike any other.
struct Envelope {
  std::string_view id;  // Letters and digits.
  std::int64_t created_s = 0;
  Usage usage;
};

/// Appends a whole body or a whole event stream, for a chat in either dialect.
void append_completion(Buffer& out, Endpoint endpoint, Form form, const Completion& said, const Envelope& envelope);

}  // namespace linegate::dialect
