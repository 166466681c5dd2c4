#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace linegate::protocol {

constexpr std::string_view stamp_field = "Linegate-Stamp";

/// The media that a request carries beside its text. `mixed` is more than one kind.
enum class Modality : std::uint8_t { text, image, audio, document, mixed };

[[nodiscard]] std::string_view name_of(Modality modality) noexcept;

/// What a client declares about a request. Each member is optional, and each text is a view of what was parsed.
struct Stamp {
  /// A route, as `domain_of` spells it. It counts only with a `pack` that the reader knows.
  std::string_view domain;
  std::optional<Modality> modality;
  /// The length of the body.
  std::optional<std::uint64_t> bytes;
  /// The bytes of key-value cache that the request is expected to need.
  std::optional<std::uint64_t> memory;
  std::string_view pack;
  std::string_view template_id;

  /// Takes in one line of the field, an RFC 8941 dictionary, whose members replace any earlier ones. A member that is
  /// not known, or has another type, declares nothing. False if the line is malformed: then ignore the whole field.
  [[nodiscard]] bool read(std::string_view line) noexcept;
  /// What `read` reads.
  [[nodiscard]] std::string text() const;

  bool operator==(const Stamp&) const = default;
};

/// A route's name as a stamp holds it: `"`, `%`, `\` and each byte outside printable ASCII is written `%xx`.
[[nodiscard]] std::string domain_of(std::string_view route);

}  // namespace linegate::protocol
