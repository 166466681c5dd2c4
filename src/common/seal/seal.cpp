#include "common/seal/seal.hpp"

// The EVP calls that replace SHA256_* allocate and take a lock, which costs more than hashing a key does.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <fmt/ranges.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <charconv>

#include "common/base/invariant.hpp"

namespace linegate::seal {
namespace {

template <class... Parts>
Digest hash(const Parts&... parts) noexcept {
  SHA256_CTX context;
  SHA256_Init(&context);
  (SHA256_Update(&context, parts.data(), parts.size()), ...);
  Digest digest;
  SHA256_Final(digest.data(), &context);
  return digest;
}

}  // namespace

Digest sha256(std::string_view bytes) noexcept { return hash(bytes); }

Digest link(const Digest& previous, std::span<const std::byte> entry) noexcept { return hash(previous, entry); }

std::string to_hex(std::span<const std::uint8_t> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

std::optional<Digest> digest_from_hex(std::string_view hex) noexcept {
  Digest digest;
  if (hex.size() != 2 * digest.size()) return {};
  for (std::size_t i = 0; i < digest.size(); ++i) {
    const char* pair = &hex[2 * i];
    if (std::from_chars(pair, pair + 2, digest[i], 16).ptr != pair + 2) return {};
  }
  return digest;
}

std::string random_key() {
  std::array<std::uint8_t, 24> bytes;
  INVARIANT(RAND_bytes(bytes.data(), bytes.size()) == 1);
  return to_hex(bytes);
}

}  // namespace linegate::seal
