#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/base/buffer.hpp"
#include "common/base/text.hpp"

namespace linegate::http {

enum class Fault : std::uint8_t { none, malformed, ambiguous_framing, head_too_large, body_too_large, cut };

/// Reads HTTP/1.1 messages in place, with no I/O: the caller appends to `input()` and calls `advance()`.
/// Chunks are joined where they lie, so the body is always one piece. Views last until the input next grows.
class Reader {
 public:
  enum class Kind : std::uint8_t { request, response };
  struct Limits {
    std::uint32_t head_bytes_max = 32 * 1024;
    std::uint64_t body_bytes_max = UINT64_MAX;
    /// A request for this path has a limit of its own.
    std::string_view upload_path;
    std::uint64_t upload_bytes_max = 0;
  };

  Reader(Kind kind, Limits limits);
  Reader(const Reader&) = delete;
  ~Reader();

  [[nodiscard]] Buffer& input() noexcept { return input_; }
  /// How much room the next read should have.
  [[nodiscard]] std::size_t room_wanted() const noexcept;
  /// Parses what has arrived. After a fault the connection is of no more use.
  [[nodiscard]] Fault advance();
  /// The connection closed, which ends some responses and cuts any other message.
  [[nodiscard]] Fault end_of_input();
  /// Drops this message, and keeps any bytes of the next.
  void next();

  [[nodiscard]] bool has_head() const noexcept { return has_head_; }
  [[nodiscard]] bool done() const noexcept { return done_; }
  [[nodiscard]] bool keep_alive() const noexcept { return keep_alive_; }
  [[nodiscard]] bool is_http_1_0() const noexcept { return version_ == 10; }
  [[nodiscard]] int status() const noexcept { return status_; }
  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept { return length_; }

  // The head can be read until the first `consume`.
  [[nodiscard]] std::string_view method() const noexcept { return text(method_); }
  [[nodiscard]] std::string_view target() const noexcept { return text(target_); }
  [[nodiscard]] std::string_view path() const noexcept { return target().substr(0, target().find('?')); }
  [[nodiscard]] std::string_view query() const noexcept {
    return target().substr(std::min(path().size() + 1, target().size()));
  }
  /// From the Authorization field, or empty.
  [[nodiscard]] std::string_view bearer_token() const noexcept {
    const auto value = field("Authorization");
    return same_letters(value.substr(0, 7), "Bearer ") ? value.substr(value.find_first_not_of(' ', 7)) : "";
  }
  /// The first field of that name, or empty.
  [[nodiscard]] std::string_view field(std::string_view name) const noexcept {
    for (const auto& entry : fields_) {
      if (same_letters(text(entry.name), name)) return text(entry.value);
    }
    return {};
  }
  template <class Visit>
  void for_each_field(Visit visit) const {
    for (const auto& entry : fields_) visit(text(entry.name), text(entry.value));
  }

  /// The part of the body that has arrived and was not consumed. `Buffer::padding` bytes can be read after it.
  [[nodiscard]] std::span<char> body() noexcept { return {input_.data() + body_begin_, body_end_ - body_begin_}; }
  /// All of the body that has arrived, whether it was consumed or not.
  [[nodiscard]] std::uint64_t body_bytes_read() const noexcept { return body_read_; }
  /// For this message alone: `advance` gives `body_too_large` once more than this has arrived.
  void limit_body(std::uint64_t bytes) noexcept { body_limit_ = bytes; }
  /// Drops the head and the first `bytes` of the body. With nothing left, no buffer is held.
  void consume(std::size_t bytes) noexcept;
  /// Hands over the buffer that ends with `body()`, and where in it that begins. The head can still be read here.
  [[nodiscard]] std::pair<Buffer, std::size_t> take_body();
  /// For a body with a length that goes elsewhere: moves what has arrived of it to `room`, and returns how much.
  [[nodiscard]] std::size_t move_body(std::span<char> room) noexcept;
  /// For the same: this much more of it was read, and not into `input()`. Do not `advance` afterwards.
  void pass_body(std::uint64_t bytes) noexcept;
  /// The limit on this message's body.
  [[nodiscard]] std::uint64_t body_bytes_max() const noexcept {
    return limits_.upload_bytes_max > 0 && path() == limits_.upload_path ? limits_.upload_bytes_max
                                                                         : limits_.body_bytes_max;
  }

 private:
  struct Place {
    std::uint32_t at = 0;
    std::uint32_t size = 0;
  };
  struct Field {
    Place name;
    Place value;
  };
  struct Parser;
  template <bool is_request>
  struct BeastParser;

  [[nodiscard]] std::string_view text(Place place) const noexcept {
    return {input_.view().data() + place.at, place.size};
  }

  Limits limits_;
  Buffer input_;
  std::unique_ptr<Parser> parser_;
  std::vector<Field> fields_;
  Place method_;
  Place target_;
  std::optional<std::uint64_t> length_;
  std::uint64_t body_left_ = 0;
  std::uint64_t body_read_ = 0;
  std::uint64_t body_limit_ = UINT64_MAX;
  std::size_t parsed_ = 0;
  std::size_t body_begin_ = 0;
  std::size_t body_end_ = 0;
  int status_ = 0;
  int version_ = 11;
  bool has_head_ = false;
  bool done_ = false;
  bool keep_alive_ = false;
};

[[nodiscard]] inline std::string_view text_of(std::span<const char> bytes) noexcept {
  return {bytes.data(), bytes.size()};
}

/// The reason phrase of a status.
[[nodiscard]] std::string_view reason_of(int status) noexcept;

}  // namespace linegate::http
