#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace linegate {

static_assert(std::endian::native == std::endian::little, "stored numbers are copied as they lie in memory");

/// Joins numbers, each in its own width, and texts, each after its length in four bytes.
template <class... Parts>
[[nodiscard]] std::string pack(const Parts&... parts) {
  std::string bytes;
  const auto add = [&]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      bytes.append(reinterpret_cast<const char*>(&part), sizeof part);
    } else {
      const std::string_view text{part};
      const auto size = static_cast<std::uint32_t>(text.size());
      bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
    }
  };
  (add(parts), ...);
  return bytes;
}

/// Takes apart what `pack` joined. Past the end it gives zeros and empty texts, and is no longer `good`.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) noexcept : rest_(bytes) {}

  [[nodiscard]] bool good() const noexcept { return good_; }
  [[nodiscard]] bool more() const noexcept { return !rest_.empty(); }

  std::string_view bytes(std::uint64_t size) noexcept {
    good_ = good_ && size <= rest_.size();
    if (!good_) return rest_ = {};
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <class Value>
  Value take() noexcept {
    Value value{};
    if (const std::string_view taken = bytes(sizeof value); good_) std::memcpy(&value, taken.data(), sizeof value);
    return value;
  }
  std::string_view text() noexcept { return bytes(take<std::uint32_t>()); }

 private:
  std::string_view rest_;
  bool good_ = true;
};

}  // namespace linegate
