#include "guard/bus/signal.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace linegate::bus {
namespace {

// A signal of 64 bits can touch nine bytes.
__extension__ using Wide = unsigned __int128;

std::uint64_t mask_of(std::uint32_t bits) noexcept { return ~std::uint64_t{0} >> (64 - bits); }

}  // namespace

std::uint64_t Signal::raw(Bytes payload) const noexcept {
  const std::size_t begin = first_bit / 8;
  const std::size_t end = bytes_needed();
  Wide window = 0;
  if (big_endian) {
    for (std::size_t i = begin; i < end; ++i) window = window << 8 | payload[i];
    return static_cast<std::uint64_t>(window >> (end * 8 - first_bit - bits)) & mask_of(bits);
  }
  for (std::size_t i = end; i > begin; --i) window = window << 8 | payload[i - 1];
  return static_cast<std::uint64_t>(window >> first_bit % 8) & mask_of(bits);
}

double Signal::value(Bytes payload) const noexcept {
  const std::uint64_t word = raw(payload);
  if (coding == Coding::unsigned_integer) return static_cast<double>(word) * scale + offset;
  if (coding == Coding::signed_integer) return static_cast<double>(sign_extended(word)) * scale + offset;
  return (bits == 32 ? std::bit_cast<float>(static_cast<std::uint32_t>(word)) : std::bit_cast<double>(word)) * scale +
         offset;
}

void Signal::put_raw(std::span<std::uint8_t> payload, std::uint64_t raw) const noexcept {
  const std::size_t begin = first_bit / 8;
  const std::size_t count = bytes_needed() - begin;
  const std::size_t shift = big_endian ? count * 8 - first_bit % 8 - bits : first_bit % 8;
  Wide mask = Wide{mask_of(bits)} << shift;
  Wide window = Wide{raw} << shift & mask;
  for (std::size_t i = 0; i < count; ++i, mask >>= 8, window >>= 8) {
    std::uint8_t& byte = payload[begin + (big_endian ? count - 1 - i : i)];
    byte = static_cast<std::uint8_t>((byte & ~mask) | window);
  }
}

void Signal::put(std::span<std::uint8_t> payload, double value) const noexcept {
  const double unscaled = (value - offset) / scale;
  if (coding == Coding::floating) {
    return put_raw(payload, bits == 32 ? std::bit_cast<std::uint32_t>(static_cast<float>(unscaled))
                                       : std::bit_cast<std::uint64_t>(unscaled));
  }
  const bool is_signed = coding == Coding::signed_integer;
  const double past_most = std::ldexp(1.0, static_cast<int>(bits) - is_signed);
  const double most = std::floor(std::nextafter(past_most, 0.0));
  const double held = std::isnan(unscaled) ? 0 : std::clamp(std::round(unscaled), is_signed ? -past_most : 0, most);
  put_raw(payload,
          is_signed ? static_cast<std::uint64_t>(static_cast<std::int64_t>(held)) : static_cast<std::uint64_t>(held));
}

bool Layout::holds(const Signal& signal, Bytes payload) const noexcept {
  if (signal.bytes_needed() > payload.size()) return false;
  if (signal.multiplexer < 0) return true;
  const Signal& selector = signals[signal.multiplexer];
  if (!holds(selector, payload)) return false;
  const std::uint64_t selected = selector.raw(payload);
  return std::ranges::any_of(signal.present_for,
                             [&](Signal::Range range) { return range.first <= selected && selected <= range.last; });
}

int Layout::find(std::string_view signal) const noexcept {
  const auto found = std::ranges::find(signals, signal, &Signal::name);
  return found == signals.end() ? -1 : static_cast<int>(found - signals.begin());
}

bool is_identifier(std::string_view name) noexcept {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

}  // namespace linegate::bus
