#include "fabric/relay/stream.hpp"

#include <cstring>

namespace linegate::relay {

StreamFilter::Step StreamFilter::filter(std::span<char> bytes, bool at_end) {
  using Event = dialect::ReplyReader::Event;
  Step step;
  while (!closed_ && step.used < bytes.size()) {
    const std::string_view rest{bytes.data() + step.used, bytes.size() - step.used};
    const std::size_t whole = splitter_.next(rest);
    if (whole == 0 && !at_end) break;
    const std::string_view event = whole > 0 ? rest.substr(0, whole) : rest;
    step.used += event.size();

    Buffer joined;
    const Event kind = reader_.read_event(http::data_of(event, joined));
    closed_ = kind == Event::last;
    // Some servers leave the blank line off their last event. Any other unfinished event was cut.
    const bool cut = whole == 0 && !closed_ && (kind == Event::unreadable || !(reader_.finished() || reader_.failed()));
    if (cut || (kind == Event::only_usage && hides_usage_)) continue;
    if (step.kept + event.size() != step.used) std::memmove(bytes.data() + step.kept, event.data(), event.size());
    step.kept += event.size();
  }
  return step;
}

}  // namespace linegate::relay
