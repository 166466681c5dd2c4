#include "common/seal/signature.hpp"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include <algorithm>

#include "common/base/invariant.hpp"
#include "common/seal/seal.hpp"

namespace linegate::seal {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
using Signature = std::array<std::uint8_t, SigningKey::signature_digits / 2>;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

/// Null unless the text holds an Ed25519 key.
std::shared_ptr<EVP_PKEY> read_pem(std::string_view pem, decltype(&PEM_read_bio_PUBKEY) read) {
  const Bio in{BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  const std::shared_ptr<EVP_PKEY> key{read(in.get(), nullptr, no_passphrase, nullptr), EVP_PKEY_free};
  return key && EVP_PKEY_id(key.get()) == EVP_PKEY_ED25519 ? key : nullptr;
}

std::string write_pem(const auto& write) {
  const Bio out{BIO_new(BIO_s_mem()), BIO_free};
  INVARIANT(write(out.get()) == 1);
  char* text = nullptr;
  const long size = BIO_get_mem_data(out.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

}  // namespace

Expected<PublicKey> PublicKey::from_pem(std::string_view pem) {
  if (auto key = read_pem(pem, PEM_read_bio_PUBKEY)) return PublicKey{std::move(key)};
  return failure("not an Ed25519 public key in PEM form");
}

std::string PublicKey::pem() const {
  return write_pem([&](BIO* out) { return PEM_write_bio_PUBKEY(out, key_.get()); });
}

std::string PublicKey::fingerprint() const {
  std::array<char, 32> raw{};
  std::size_t size = raw.size();
  INVARIANT(EVP_PKEY_get_raw_public_key(key_.get(), reinterpret_cast<unsigned char*>(raw.data()), &size) == 1);
  return to_hex(sha256({raw.data(), size}));
}

bool PublicKey::signed_this(std::string_view message, std::string_view signature) const {
  if (signature.size() != SigningKey::signature_digits) return false;
  const std::optional<Digest> first = digest_from_hex(signature.substr(0, signature.size() / 2));
  const std::optional<Digest> second = digest_from_hex(signature.substr(signature.size() / 2));
  if (!first || !second) return false;
  Signature raw{};
  std::ranges::copy(*second, std::ranges::copy(*first, raw.begin()).out);
  const Context context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  return to_hex(raw) == signature && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
         EVP_DigestVerify(context.get(), raw.data(), raw.size(), bytes_of(message), message.size()) == 1;
}

SigningKey SigningKey::generate() {
  EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
  INVARIANT(key != nullptr);
  return SigningKey{{key, EVP_PKEY_free}};
}

Expected<SigningKey> SigningKey::from_pem(std::string_view pem) {
  if (auto key = read_pem(pem, PEM_read_bio_PrivateKey)) return SigningKey{std::move(key)};
  return failure("not an Ed25519 private key in PEM form; make one with: openssl genpkey -algorithm ed25519");
}

std::string SigningKey::pem() const {
  return write_pem(
      [&](BIO* out) { return PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

std::string SigningKey::sign(std::string_view message) const {
  Signature raw{};
  std::size_t size = raw.size();
  const Context context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  INVARIANT(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1);
  INVARIANT(EVP_DigestSign(context.get(), raw.data(), &size, bytes_of(message), message.size()) == 1);
  return to_hex(raw);
}

}  // namespace linegate::seal
