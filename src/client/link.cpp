#include "client/link.hpp"

#include <curl/curl.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <exception>

#include "client/scrubbing.hpp"
#include "common/base/stack.hpp"
#include "common/base/text.hpp"
#include "common/files/text.hpp"
#include "fabric/protocol/flags.hpp"
#include "fabric/protocol/grant.hpp"

namespace linegate::client {
namespace {

constexpr long connect_seconds_max = 10;
constexpr long node_connect_seconds_max = 4;  // A SYN that is lost is sent again after 1 s, and after 3.
constexpr long upload_piece_bytes = 512 << 10;

struct Transfer {
  CURL* curl;
  const OnBytes& on_bytes;
  const std::function<bool(const Reply&)>& on_interim;
  const std::atomic<bool>& cancelled;
  Reply reply;
  std::exception_ptr thrown;

  static std::size_t take_line(char* bytes, std::size_t, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    const std::string_view line{bytes, size};
    if (line.starts_with("HTTP/")) {
      long status = 0;
      curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
      transfer.reply = {.status = static_cast<int>(status)};
    } else if (const auto colon = line.find(':'); colon != line.npos) {
      transfer.reply.fields.emplace_back(line.substr(0, colon), files::trim(line.substr(colon + 1)));
    } else if (transfer.reply.status < 200 && transfer.on_interim && !transfer.on_interim(transfer.reply)) {
      return 0;
    }
    return size;
  }

  static std::size_t take_bytes(char* bytes, std::size_t, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      return transfer.on_bytes(transfer.reply, {bytes, size}) ? size : 0;
    } catch (...) {
      transfer.thrown = std::current_exception();
      return 0;
    }
  }

  static int should_end(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->cancelled ? 1 : 0;
  }
};

int mark_socket(void* granted, curl_socket_t socket, curlsocktype) {
  const auto& grant = *static_cast<const protocol::Grant*>(granted);
  // A switch drops whatever follows the body, so TLS's farewell would be sent again for minutes.
  const linger reset{.l_onoff = grant.switched, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  return protocol::set_dscp(socket, grant.dscp) ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

void aim_at_node(CURL* curl, const protocol::Grant& grant) {
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, node_connect_seconds_max);
  curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, mark_socket);
  curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, &grant);
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, upload_piece_bytes);
  curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, long{grant.switched});
  curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, long{grant.switched});
  if (grant.certificate.empty()) return;
  curl_blob trusted{const_cast<char*>(grant.certificate.data()), grant.certificate.size(), CURL_BLOB_COPY};
  curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &trusted);
  curl_easy_setopt(curl, CURLOPT_CAINFO, nullptr);
  curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
}

}  // namespace

std::string_view Reply::field(std::string_view name) const noexcept {
  for (const auto& [each, value] : fields) {
    if (same_letters(each, name)) return value;
  }
  return {};
}

Link::Link(std::string_view url, std::string_view key, std::string ca_file)
    : url_(url.substr(0, url.find_last_not_of('/') + 1)),
      authorization_(fmt::format("Authorization: Bearer {}", key)),
      ca_file_(std::move(ca_file)) {
  if (const char* bundle = std::getenv("SSL_CERT_FILE"); bundle && ca_file_.empty()) ca_file_ = bundle;
}

// What is kept between calls is a share, which has the connections. A transfer's handle has payload in its buffers.
Link::Handle Link::take_handle() {
  const std::scoped_lock lock{mutex_};
  if (idle_.empty()) {
    scrub_what_curl_frees();
    Handle share{curl_share_init(), [](void* kept) { curl_share_cleanup(static_cast<CURLSH*>(kept)); }};
    for (const auto kept : {CURL_LOCK_DATA_CONNECT, CURL_LOCK_DATA_DNS, CURL_LOCK_DATA_SSL_SESSION}) {
      curl_share_setopt(static_cast<CURLSH*>(share.get()), CURLSHOPT_SHARE, kept);
    }
    return share;
  }
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

Expected<Reply> Link::call(const Call& call, const OnBytes& on_bytes) {
  const std::string proof =
      call.grant ? fmt::format("{}: {}", protocol::ticket_field, call.grant->ticket) : authorization_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> fields{curl_slist_append(nullptr, proof.c_str()),
                                                            curl_slist_free_all};
  Handle share = take_handle();
  Handle handle{curl_easy_init(), curl_easy_cleanup};
  if (!share || !handle || !fields) throw std::bad_alloc{};
  for (const auto& field : call.fields) curl_slist_append(fields.get(), field.c_str());

  CURL* curl = handle.get();
  const std::string url = (call.grant ? call.grant->url : url_) + std::string{call.path};
  Transfer transfer{curl, on_bytes, call.on_interim, cancelled_};
  std::array<char, CURL_ERROR_SIZE> error{};
  curl_easy_setopt(curl, CURLOPT_SHARE, share.get());
  scrub_plaintext(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "linegate-client");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields.get());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds_max);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(call.patience / 1s));
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::take_line);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::take_bytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::should_end);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  if (!ca_file_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file_.c_str());
  if (call.grant) aim_at_node(curl, *call.grant);
  if (call.deletes) curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "DELETE");
  if (call.body) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body->size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body->empty() ? "" : call.body->data());
  }
  const CURLcode result = curl_easy_perform(curl);
  handle.reset();
  scrub_stack();
  {
    const std::scoped_lock lock{mutex_};
    idle_.push_back(std::move(share));
  }
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (result == CURLE_WRITE_ERROR) return failure("{}: the reply was not read to its end", url);
  if (result != CURLE_OK) return failure("{}: {}", url, error[0] ? error.data() : curl_easy_strerror(result));
  return std::move(transfer.reply);
}

}  // namespace linegate::client
