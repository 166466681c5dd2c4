#include "gate/switch/p4/proto.hpp"

#include <optional>

namespace linegate::switching::proto {
namespace {

enum Type : std::uint8_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

std::string varint_of(std::uint64_t value) {
  std::string out;
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  return out + static_cast<char>(value);
}

std::optional<std::uint64_t> take_varint(std::string_view& rest) noexcept {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

template <class Visit>
void visit(std::string_view rest, int field, Visit on_field) {
  while (const auto key = take_varint(rest)) {
    const auto type = *key & 7;
    if (type != varint && type != sized && type != fixed64 && type != fixed32) return;
    const auto value = type == fixed64 ? 8 : type == fixed32 ? 4 : take_varint(rest);
    if (!value) return;
    const std::uint64_t size = type == varint ? 0 : *value;
    if (size > rest.size()) return;
    if (*key >> 3 == static_cast<std::uint64_t>(field)) on_field(*value, Message{rest.substr(0, size)});
    rest.remove_prefix(size);
  }
}

}  // namespace

std::string number(int field, std::uint64_t value) { return varint_of(field << 3 | varint) + varint_of(value); }

std::string bytes(int field, std::string_view value) {
  return (varint_of(field << 3 | sized) + varint_of(value.size())).append(value);
}

std::uint64_t Message::number(int field) const noexcept {
  std::uint64_t last = 0;
  visit(encoded_, field, [&](std::uint64_t value, Message) { last = value; });
  return last;
}

Message Message::operator[](int field) const noexcept {
  Message last;
  visit(encoded_, field, [&](std::uint64_t, Message value) { last = value; });
  return last;
}

std::vector<Message> Message::each(int field) const {
  std::vector<Message> all;
  visit(encoded_, field, [&](std::uint64_t, Message value) { all.push_back(value); });
  return all;
}

}  // namespace linegate::switching::proto
