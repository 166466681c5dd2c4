#include "guard/bus/line_writer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "guard/bus/dbc.hpp"

namespace linegate::bus {
namespace {

static_assert(std::endian::native == std::endian::little);

__extension__ using Wide = __int128;
constexpr std::size_t number_bytes_max = 48;
constexpr std::size_t copy_bytes = 32;  // Keys are copied in whole blocks, so buffers have this much to spare.
constexpr std::array<std::uint32_t, 8> powers_of_ten{1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000};
constexpr std::int64_t past_eight_digits = 100'000'000;

bool is_whole(double number) noexcept { return number == std::trunc(number) && std::abs(number) < 0x1p53; }

char* append(char* at, std::string_view text) noexcept { return std::ranges::copy(text, at).out; }

char* write_real(char* at, double value) noexcept {
  return std::isfinite(value) ? std::to_chars(at, at + number_bytes_max, value).ptr : append(at, "null");
}

/// `number` has at most eight digits, of which the last `places` follow the point. Data makes no branch here.
char* write_decimal(char* at, std::int64_t number, int places) noexcept {
  *at = '-';
  at += number < 0;
  // Splits it into two lanes of four digits, then four of two, then eight of one, the first digit in the lowest byte.
  const auto size = static_cast<std::uint64_t>(std::abs(number));
  const std::uint64_t fours = size / 10'000 | size % 10'000 << 32;
  const std::uint64_t hundreds = fours * 10'486 >> 20 & 0x7F'0000'007F;
  const std::uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
  const std::uint64_t tens = twos * 103 >> 10 & 0x000F'000F'000F'000F;
  const std::uint64_t digits = tens | (twos - tens * 10) << 8;

  constexpr std::uint64_t zeros = 0x3030'3030'3030'3030;
  const int leading = std::min(std::countr_zero(digits) / 8, 7 - places);
  const std::uint64_t whole = (digits | zeros) >> 8 * leading;
  std::memcpy(at, &whole, sizeof whole);
  at += 8 - places - leading;
  if (places == 0) return at;
  const std::uint64_t fraction = (digits | zeros) >> 8 * (8 - places);
  *at = '.';
  std::memcpy(at + 1, &fraction, sizeof fraction);
  const int kept = std::max(places - std::countl_zero(digits) / 8, 0);
  return at + kept + (kept > 0);
}

/// A signal of over 64 bits, such as a VIN or a key. Only one with no scaling is exact.
char* write_long(char* at, const Signal& signal, Bytes payload) noexcept {
  const auto bit = [&](std::uint32_t from_top) {
    const std::uint32_t place = signal.first_bit + (signal.big_endian ? from_top : signal.bits - 1 - from_top);
    return payload[place / 8] >> (signal.big_endian ? 7 - place % 8 : place % 8) & 1;
  };
  const bool negative = signal.coding == Coding::signed_integer && bit(0) != 0;
  // Decimal digits, the lowest first, doubled for each bit. A negative number is its inverse, plus one.
  char* end = at;
  *end++ = '0';
  for (std::uint32_t i = 0; i < signal.bits; ++i) {
    int carry = (bit(i) ^ negative) + (negative && i + 1 == signal.bits);
    for (char* digit = at; digit != end; ++digit, carry /= 10) {
      carry += 2 * (*digit - '0');
      *digit = static_cast<char>('0' + carry % 10);
    }
    if (carry > 0) *end++ = static_cast<char>('0' + carry);
  }
  if (negative) *end++ = '-';
  std::reverse(at, end);
  if (signal.scale == 1 && signal.offset == 0) return end;
  double raw = 0;
  std::from_chars(at, end, raw);
  return write_real(at, raw * signal.scale + signal.offset);
}

char* write_any(char* at, const Signal& signal, Bytes payload) noexcept {
  if (signal.bits > 64) return write_long(at, signal, payload);
  if (signal.coding == Coding::floating || !is_whole(signal.scale) || !is_whole(signal.offset)) {
    return write_real(at, signal.value(payload));
  }
  // In integers, since a double loses the low bits of a 64-bit signal.
  const std::uint64_t raw = signal.raw(payload);
  const Wide unscaled = signal.coding == Coding::signed_integer ? Wide{signal.sign_extended(raw)} : Wide{raw};
  return fmt::format_to(at, "{}",
                        unscaled * static_cast<std::int64_t>(signal.scale) + static_cast<std::int64_t>(signal.offset));
}

}  // namespace

LineWriter::LineWriter(std::uint32_t id, const Layout& layout)
    : layout_(layout),
      text_(fmt::format(R"(,"id":{},"message":"{}","signals":{{)", id & ~extended_id, layout.name)),
      head_bytes_(text_.size()),
      payload_(layout.bytes + sizeof(std::uint64_t)) {
  std::size_t numbers_bytes = 0;
  members_.reserve(layout.signals.size());
  for (const Signal& signal : layout.signals) {
    Member member{.signal = &signal, .key_at = keys_.size(), .key_bytes = signal.name.size() + 3};
    keys_.append(1, '"').append(signal.name).append("\":");
    numbers_bytes += number_bytes_max + signal.bits / 3;
    member.in_one_word = signal.bits <= 32 && signal.coding != Coding::floating && signal.multiplexer < 0 &&
                         signal.bytes_needed() <= layout.bytes &&
                         std::abs(signal.scale) + std::abs(signal.offset) < 1e6;
    if (member.in_one_word) {
      member.shift = signal.big_endian ? 64 - signal.first_bit % 8 - signal.bits : signal.first_bit % 8;
      member.sign_bit = std::uint64_t{signal.coding == Coding::signed_integer} << (signal.bits - 1);
    }
    for (int places = 0; member.in_one_word && member.places < 0 && places < std::ssize(powers_of_ten); ++places) {
      const double unit = powers_of_ten[places];
      member.scale = std::llround(signal.scale * unit);
      member.offset = std::llround(signal.offset * unit);
      const auto is_exact = [&](std::int64_t units, double number) {
        return static_cast<double>(units) / unit == number;
      };
      if (std::abs(member.scale) < past_eight_digits && is_exact(member.scale, signal.scale) &&
          is_exact(member.offset, signal.offset)) {
        member.places = places;
      }
    }
    members_.push_back(member);
  }
  keys_.resize(keys_.size() + copy_bytes);
  text_.resize(head_bytes_ + keys_.size() + numbers_bytes);
}

char* LineWriter::write_in_one_word(char* at, const Member& member) const noexcept {
  const Signal& signal = *member.signal;
  std::uint64_t word = 0;
  std::memcpy(&word, &payload_[signal.first_bit / 8], sizeof word);
  word = (signal.big_endian ? __builtin_bswap64(word) : word) >> member.shift & ((std::uint64_t{1} << signal.bits) - 1);
  const auto raw = static_cast<std::int64_t>((word ^ member.sign_bit) - member.sign_bit);
  const double value = static_cast<double>(raw) * signal.scale + signal.offset;
  if (member.places < 0) return write_real(at, value);
  const std::int64_t units = raw * member.scale + member.offset;
  if (std::abs(units) >= past_eight_digits) {
    return member.places == 0 ? std::to_chars(at, at + number_bytes_max, units).ptr : write_real(at, value);
  }
  // The plain decimal will do if it reads back as the same double, which this division also gives.
  if (member.places > 0 && static_cast<double>(units) / powers_of_ten[member.places] != value)
    return write_real(at, value);
  return write_decimal(at, units, member.places);
}

std::string_view LineWriter::line(Bytes payload) {
  payload = payload.first(std::min(payload.size(), layout_.bytes));
  // Most frames repeat the one before.
  if (text_bytes_ > 0 && std::ranges::equal(payload, Bytes{payload_}.first(payload_bytes_)))
    return {text_.data(), text_bytes_};
  payload_bytes_ = std::ranges::copy(payload, payload_.begin()).out - payload_.begin();

  char* const begin = text_.data() + head_bytes_;
  char* at = begin;
  for (const Member& member : members_) {
    const bool quick = member.in_one_word && payload.size() == layout_.bytes;
    if (!quick && !layout_.holds(*member.signal, payload)) continue;
    for (std::size_t done = 0; done < member.key_bytes; done += copy_bytes) {
      std::memcpy(at + done, &keys_[member.key_at + done], copy_bytes);
    }
    at += member.key_bytes;
    at = quick ? write_in_one_word(at, member) : write_any(at, *member.signal, payload);
    *at++ = ',';
  }
  text_bytes_ = append(at - (at != begin), "}}\n") - text_.data();
  return {text_.data(), text_bytes_};
}

}  // namespace linegate::bus
