#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace linegate::protocol {

/// The members that a stamp has as well when it stands in for its body: all else that the gate needs to hold credit.
struct Outline {
  static constexpr std::size_t model_bytes_max = 256;

  /// As `domain_of` spells it.
  std::string model;
  std::optional<std::uint64_t> output;  // The body's limit on tokens, for each choice.
  std::uint64_t choices = 1;
  std::uint64_t prompts = 1;
  std::uint64_t images = 0;
  std::uint64_t image_bytes = 0;

  /// As `Stamp::read`, and from the same line.
  [[nodiscard]] bool read(std::string_view line);
  [[nodiscard]] std::string text() const;

  /// Whether a body of `bytes` could have this outline.
  [[nodiscard]] bool is_possible(std::uint64_t bytes) const noexcept;
  /// The name that `model` spells.
  [[nodiscard]] std::string model_name() const;

  bool operator==(const Outline&) const = default;
};

}  // namespace linegate::protocol
