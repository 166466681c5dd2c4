#pragma once

#include <cstddef>
#include <span>

#include "common/http/events.hpp"
#include "fabric/dialect/reply.hpp"

namespace linegate::relay {

/// Decides which bytes of an event stream go on to the client. It does no I/O, and passes only whole events,
/// so that an error event can always follow.
class StreamFilter {
 public:
  /// The first `used` bytes were dealt with. What is to be sent of them now lies in the first `kept`.
  struct Step {
    std::size_t used = 0;
    std::size_t kept = 0;
  };

  StreamFilter(dialect::ReplyReader& reader, bool hides_usage) noexcept : reader_(reader), hides_usage_(hides_usage) {}

  /// `bytes` starts with whatever the last call did not use. `at_end`: the body ended in good order after them.
  Step filter(std::span<char> bytes, bool at_end);

  /// Whether the event that closes the stream has come.
  [[nodiscard]] bool closed() const noexcept { return closed_; }

 private:
  dialect::ReplyReader& reader_;
  http::EventSplitter splitter_;
  bool hides_usage_;
  bool closed_ = false;
};

}  // namespace linegate::relay
