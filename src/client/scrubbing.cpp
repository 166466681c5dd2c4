#include "client/scrubbing.hpp"

#include <malloc.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>

#include "common/base/scrub.hpp"

namespace linegate::client {
namespace {

void scrub_and_free(void* block) {
  if (block) scrub(block, malloc_usable_size(block));
  std::free(block);
}

void* move_and_scrub(void* block, std::size_t bytes) {
  void* moved = std::malloc(bytes);
  if (!moved || !block) return moved;
  std::memcpy(moved, block, std::min(bytes, malloc_usable_size(block)));
  scrub_and_free(block);
  return moved;
}

CURLcode cleanse(CURL*, void* context, void*) {
  SSL_CTX_set_options(static_cast<SSL_CTX*>(context), SSL_OP_CLEANSE_PLAINTEXT);
  return CURLE_OK;
}

}  // namespace

void scrub_what_curl_frees() {
  static std::once_flag once;
  std::call_once(once, curl_global_init_mem, CURL_GLOBAL_DEFAULT, malloc, scrub_and_free, move_and_scrub, strdup,
                 calloc);
}

void scrub_plaintext(CURL* curl) {
  // With another TLS library, the context would be of another type.
  static const bool has_openssl = [] {
    const char* library = curl_version_info(CURLVERSION_NOW)->ssl_version;
    return library && std::string_view{library}.starts_with("OpenSSL/");
  }();
  if (has_openssl) curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, cleanse);
}

}  // namespace linegate::client
