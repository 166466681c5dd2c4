#pragma once

#include <curl/curl.h>

/// libcurl copies a body and a reply into buffers of its own.
namespace linegate::client {

/// Call it before any other use of libcurl. If the program has used that already, it has no effect.
void scrub_what_curl_frees();

/// Makes OpenSSL clear what it has decrypted, on the connections that this transfer opens.
void scrub_plaintext(CURL* curl);

}  // namespace linegate::client
