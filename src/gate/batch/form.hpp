#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/buffer.hpp"
#include "common/base/expected.hpp"

namespace linegate::batch {

/// Reads a multipart/form-data body, however it is cut, and holds little of it. It does no I/O.
class Form {
 public:
  /// The failure is a sentence for the client, here and in `feed`.
  [[nodiscard]] static Expected<Form> for_type(std::string_view content_type);

  /// Appends to `file` what has arrived of the part called "file", in pieces that are worth writing.
  [[nodiscard]] Expected<void> feed(std::string_view bytes, Buffer& file);
  /// Whether the closing boundary has come.
  [[nodiscard]] bool done() const noexcept { return state_ == State::done; }

  std::optional<std::string> filename;  // Set once the file has begun.
  std::map<std::string, std::string> fields;

 private:
  enum class State : std::uint8_t { preamble, head, field, file, done };

  explicit Form(std::string_view boundary);
  /// Takes what it can off `rest`. False when it needs more.
  [[nodiscard]] Expected<bool> read_head(std::string_view& rest);
  [[nodiscard]] Expected<bool> read_content(std::string_view& rest, Buffer& file);

  std::string delimiter_;
  std::string name_;
  Buffer pending_;
  State state_ = State::preamble;
};

}  // namespace linegate::batch
