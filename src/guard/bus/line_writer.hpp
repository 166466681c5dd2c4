#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "guard/bus/signal.hpp"

namespace linegate::bus {

/// Writes one message's JSON line from its id on. Every number reads back as exactly the signal's value.
class LineWriter {
 public:
  /// Borrows `layout`.
  LineWriter(std::uint32_t id, const Layout& layout);

  /// Valid until the next call.
  [[nodiscard]] std::string_view line(Bytes payload);

 private:
  struct Member {
    const Signal* signal;
    std::size_t key_at, key_bytes;
    /// A short integer that is always there is one load, a shift and a mask.
    bool in_one_word;
    std::size_t shift;
    std::uint64_t sign_bit;
    /// How many decimals the scale and the offset have, or -1, and those two in units of the last decimal.
    int places = -1;
    std::int64_t scale = 0, offset = 0;
  };

  [[nodiscard]] char* write_in_one_word(char* at, const Member& member) const noexcept;

  const Layout& layout_;
  std::vector<Member> members_;
  std::string keys_, text_;
  std::size_t head_bytes_, text_bytes_ = 0;
  std::vector<std::uint8_t> payload_;  // The last one, and padding.
  std::size_t payload_bytes_ = 0;
};

}  // namespace linegate::bus
