#include "common/seal/mac.hpp"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <memory>

#include "common/base/invariant.hpp"

namespace linegate::seal {
namespace {

using Context = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

Context make_context() {
  EVP_MAC* mac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  Context context{EVP_MAC_CTX_new(mac), EVP_MAC_CTX_free};
  EVP_MAC_free(mac);
  std::string digest = "SHA256";
  const std::array settings{OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                            OSSL_PARAM_construct_end()};
  INVARIANT(context && EVP_MAC_CTX_set_params(context.get(), settings.data()) == 1);
  return context;
}

const unsigned char* start_of(std::string_view bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

}  // namespace

Digest hmac(std::string_view key, std::initializer_list<std::string_view> parts) {
  // Finding the algorithm costs more than a short message does.
  thread_local const Context context = make_context();
  // A null key would mean the one that was used last.
  INVARIANT(EVP_MAC_init(context.get(), start_of(key.empty() ? "" : key), key.size(), nullptr) == 1);
  for (const auto part : parts) EVP_MAC_update(context.get(), start_of(part), part.size());
  Digest mac;
  std::size_t size = 0;
  INVARIANT(EVP_MAC_final(context.get(), mac.data(), &size, mac.size()) == 1);
  return mac;
}

bool same_secret(std::string_view a, std::string_view b) noexcept {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace linegate::seal
