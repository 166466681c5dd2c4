#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"
#include "common/seal/signature.hpp"

namespace linegate::protocol {

/// The key-value cache of an 8B model with grouped queries: 32 layers, 8 heads of 128, keys and values, 2 bytes each.
constexpr std::uint64_t token_bytes_usual = 128 << 10;

/// What the gate says of a pack, under its signature.
struct Manifest {
  /// What a stamp calls the pack.
  std::string id;
  /// Of the pack's bytes, in hexadecimal. There are none when the agent has no route to choose.
  std::string sha256;
  /// The gate has other routes too, so the pack's `unknown` says nothing of where a prompt goes.
  bool partial = false;
  /// How the gate reads a request. A client that reads otherwise must declare no domain.
  std::string rule;
  std::string unicode;
  /// The bytes of key-value cache for one token, by the name of a route or a backend.
  std::map<std::string, std::uint64_t, std::less<>> token_bytes;

  bool operator==(const Manifest&) const = default;
};

/// A pack as it travels: a line of JSON, a line with the Ed25519 signature of that JSON, and then the pack's bytes.
struct Envelope {
  static constexpr int version = 1;

  Manifest manifest;
  /// A view of what was opened.
  std::string_view pack;

  /// The two lines.
  [[nodiscard]] static std::string head(const Manifest& manifest, const seal::SigningKey& key);
  /// With no `signer`, the key that the envelope names is used, which shows damage but not forgery.
  [[nodiscard]] static Expected<Envelope> open(std::string_view bytes, const std::optional<seal::PublicKey>& signer);
};

}  // namespace linegate::protocol
