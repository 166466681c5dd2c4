#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"

struct evp_pkey_st;

namespace linegate::seal {

/// An Ed25519 public key. Copies share it, and any thread may use one.
class PublicKey {
 public:
  /// As `openssl pkey -pubout` writes it.
  [[nodiscard]] static Expected<PublicKey> from_pem(std::string_view pem);
  [[nodiscard]] std::string pem() const;
  /// The SHA-256 of the key's 32 bytes, in hexadecimal.
  [[nodiscard]] std::string fingerprint() const;
  /// Only the spelling that `sign` gives is accepted, so no byte of a signature can change unseen.
  [[nodiscard]] bool signed_this(std::string_view message, std::string_view signature) const;

 private:
  friend class SigningKey;
  explicit PublicKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {}
  std::shared_ptr<evp_pkey_st> key_;
};

/// An Ed25519 private key.
class SigningKey {
 public:
  static constexpr std::size_t signature_digits = 128;

  [[nodiscard]] static SigningKey generate();
  /// As `openssl genpkey -algorithm ed25519` writes it, with no passphrase.
  [[nodiscard]] static Expected<SigningKey> from_pem(std::string_view pem);
  [[nodiscard]] std::string pem() const;
  [[nodiscard]] PublicKey public_key() const { return PublicKey{key_}; }
  /// In lower-case hexadecimal.
  [[nodiscard]] std::string sign(std::string_view message) const;

 private:
  explicit SigningKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {}
  std::shared_ptr<evp_pkey_st> key_;
};

}  // namespace linegate::seal
