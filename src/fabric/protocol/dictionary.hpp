#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

/// RFC 8941 dictionaries, for this module's sources only.
namespace linegate::protocol::dictionary {

constexpr std::uint64_t integer_max = 999'999'999'999'999;

enum Class : std::uint8_t {
  digit = 1,
  key_start = 2,
  in_key = 4,
  token_start = 8,
  in_token = 16,
  in_base64 = 32,
  unescaped = 64,
  blank = 128,
};

constexpr auto classes = [] {
  std::array<std::uint8_t, 256> table{};
  const auto mark = [&](std::string_view letters, int as) {
    for (const unsigned char letter : letters) table[letter] |= as;
  };
  mark("0123456789", digit | in_key | in_token | in_base64);
  mark("abcdefghijklmnopqrstuvwxyz", key_start | in_key | token_start | in_token | in_base64);
  mark("ABCDEFGHIJKLMNOPQRSTUVWXYZ", token_start | in_token | in_base64);
  mark("*", key_start | token_start);
  mark("_-.*", in_key);
  mark("!#$%&'*+-.^_`|~:/", in_token);
  mark("+/=", in_base64);
  mark(" \t", blank);
  for (int letter = ' '; letter <= '~'; ++letter) table[letter] |= letter == '"' || letter == '\\' ? 0 : unescaped;
  return table;
}();

/// A member's value. At most one is set, and none for a type that no stamp uses.
struct Item {
  std::string_view string;  // With its escapes.
  std::string_view token;
  std::optional<std::uint64_t> count;
};

/// The parsing algorithms of RFC 8941, section 4.2. Each returns false where that says to fail.
class Parser {
 public:
  explicit Parser(std::string_view text) noexcept : at_(text.data()), end_(text.data() + text.size()) {}

  bool dictionary(auto on_member) noexcept {
    spaces();
    while (at_ != end_) {
      const std::string_view name = key();
      Item value;
      if (name.empty() || (take('=') && !(take('(') ? inner_list() : bare_item(value))) || !parameters()) return false;
      on_member(name, value);
      run(blank);
      if (at_ == end_) break;
      if (!take(',')) return false;
      run(blank);
      if (at_ == end_) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool sees(Class wanted) const noexcept {
    return at_ != end_ && (classes[static_cast<unsigned char>(*at_)] & wanted) != 0;
  }
  bool take(char wanted) noexcept {
    if (at_ == end_ || *at_ != wanted) return false;
    ++at_;
    return true;
  }
  std::string_view run(Class wanted) noexcept {
    const char* begin = at_;
    at_ = std::find_if(at_, end_, [=](unsigned char letter) { return (classes[letter] & wanted) == 0; });
    return {begin, at_};
  }
  bool spaces() noexcept {
    const char* begin = at_;
    while (take(' ')) {
    }
    return at_ != begin;
  }

  std::string_view key() noexcept { return sees(key_start) ? run(in_key) : ""; }

  bool inner_list() noexcept {
    spaces();
    for (bool parted = true; !take(')'); parted = spaces()) {
      if (Item unused; !parted || !bare_item(unused) || !parameters()) return false;
    }
    return true;
  }

  bool parameters() noexcept {
    while (take(';')) {
      spaces();
      if (Item unused; key().empty() || (take('=') && !bare_item(unused))) return false;
    }
    return true;
  }

  bool bare_item(Item& item) noexcept {
    if (take('"')) return string(item);
    if (take('?')) return take('0') || take('1');
    if (take(':')) {
      run(in_base64);
      return take(':');
    }
    if (!sees(token_start)) return number(item);
    item.token = run(in_token);
    return true;
  }

  bool string(Item& item) noexcept {
    const char* begin = at_;
    for (run(unescaped); take('\\'); run(unescaped)) {
      if (!take('"') && !take('\\')) return false;
    }
    item.string = {begin, at_};
    return take('"');
  }

  bool number(Item& item) noexcept {
    const bool negative = take('-');
    const std::string_view whole = run(digit);
    if (whole.empty() || whole.size() > 15) return false;
    if (take('.')) {
      const std::size_t decimals = run(digit).size();
      return whole.size() <= 12 && decimals >= 1 && decimals <= 3;
    }
    std::uint64_t count = 0;
    for (const char letter : whole) count = count * 10 + (letter - '0');
    if (!negative) item.count = count;
    return true;
  }

  const char* at_;
  const char* end_;
};

}  // namespace linegate::protocol::dictionary
