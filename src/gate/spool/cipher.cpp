#include "gate/spool/cipher.hpp"

#include <openssl/evp.h>
#include <sys/random.h>

#include <memory>
#include <new>

#include "common/base/invariant.hpp"

namespace linegate::spool {
namespace {

enum Direction : int { decrypting, encrypting };

bool run(Direction direction, const Key& key, const Nonce& nonce, std::span<char> bytes, Tag& tag,
         std::string_view context) {
  static const EVP_CIPHER* const gcm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> state{EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free};
  if (!state || !EVP_CipherInit_ex2(state.get(), gcm, key.data(), nonce.data(), direction, nullptr)) {
    throw std::bad_alloc{};
  }
  auto* const data = reinterpret_cast<unsigned char*>(bytes.data());
  const auto* const covered = reinterpret_cast<const unsigned char*>(context.data());
  int size = 0;
  return (context.empty() || EVP_CipherUpdate(state.get(), nullptr, &size, covered, context.size())) &&
         (bytes.empty() || EVP_CipherUpdate(state.get(), data, &size, data, bytes.size())) &&
         (direction == encrypting || EVP_CIPHER_CTX_ctrl(state.get(), EVP_CTRL_GCM_SET_TAG, tag.size(), tag.data())) &&
         EVP_CipherFinal_ex(state.get(), nullptr, &size) &&
         (direction == decrypting || EVP_CIPHER_CTX_ctrl(state.get(), EVP_CTRL_GCM_GET_TAG, tag.size(), tag.data()));
}

}  // namespace

void randomize(std::span<std::uint8_t> bytes) { INVARIANT(getentropy(bytes.data(), bytes.size()) == 0); }

Tag encrypt(const Key& key, const Nonce& nonce, std::span<char> bytes, std::string_view context) {
  Tag tag{};
  INVARIANT(run(encrypting, key, nonce, bytes, tag, context));
  return tag;
}

bool decrypt(const Key& key, const Nonce& nonce, std::span<char> bytes, Tag tag, std::string_view context) {
  return run(decrypting, key, nonce, bytes, tag, context);
}

}  // namespace linegate::spool
