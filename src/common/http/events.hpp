#pragma once

#include <cstddef>
#include <string_view>

#include "common/base/buffer.hpp"

namespace linegate::http {

/// Finds where server-sent events end, looking at each byte once however the stream is cut.
class EventSplitter {
 public:
  /// The size of the first event in `bytes`, with its blank line, or 0 if it is not whole yet.
  /// After 0, call again with the same bytes and more.
  [[nodiscard]] std::size_t next(std::string_view bytes) noexcept;

 private:
  std::size_t line_ = 0;
  std::size_t searched_ = 0;
};

/// The data of one event. It lies in `event`, or in `joined` when it has several lines.
[[nodiscard]] std::string_view data_of(std::string_view event, Buffer& joined);

}  // namespace linegate::http
