#include "gate/switch/p4/grpc.hpp"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <charconv>
#include <cstring>

namespace linegate::switching::grpc {
namespace {

constexpr std::size_t prefix_bytes = 5;  // Whether it is compressed, and its length.
constexpr std::size_t received_bytes_max = 1 << 30;
constexpr long connect_ms_max = 3000;
constexpr long keepalive_seconds = 5;

std::string from_base64(std::string text) {
  while (text.ends_with('=')) text.pop_back();
  const std::size_t size = text.size() * 3 / 4;
  text.append(-text.size() % 4, '=');
  std::string out(text.size(), '\0');
  const int decoded =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(out.data()), reinterpret_cast<const unsigned char*>(text.data()),
                      static_cast<int>(text.size()));
  out.resize(decoded < 0 ? 0 : size);
  return out;
}

}  // namespace

class Transfer {
 public:
  explicit Transfer(const P4Settings& server) : url_(server.url) {
    for (const char* field : {"Content-Type: application/grpc", "TE: trailers", "Expect:"}) {
      fields_.reset(curl_slist_append(fields_.release(), field));
    }
    curl_easy_setopt(raw(), CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    curl_easy_setopt(raw(), CURLOPT_POST, 1L);
    curl_easy_setopt(raw(), CURLOPT_HTTPHEADER, fields_.get());
    curl_easy_setopt(raw(), CURLOPT_PROXY, "");
    curl_easy_setopt(raw(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(raw(), CURLOPT_CONNECTTIMEOUT_MS, connect_ms_max);
    curl_easy_setopt(raw(), CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(raw(), CURLOPT_TCP_KEEPIDLE, keepalive_seconds);
    curl_easy_setopt(raw(), CURLOPT_TCP_KEEPINTVL, keepalive_seconds);
    curl_easy_setopt(raw(), CURLOPT_ERRORBUFFER, error_.data());
    curl_easy_setopt(raw(), CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(raw(), CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(raw(), CURLOPT_HEADERFUNCTION, on_field);
    for (const auto data : {CURLOPT_READDATA, CURLOPT_WRITEDATA, CURLOPT_HEADERDATA}) {
      curl_easy_setopt(raw(), data, this);
    }
    if (!server.ca.empty()) curl_easy_setopt(raw(), CURLOPT_CAINFO, server.ca.c_str());
    if (server.certificate.empty()) return;
    curl_easy_setopt(raw(), CURLOPT_SSLCERT, server.certificate.c_str());
    curl_easy_setopt(raw(), CURLOPT_SSLKEY, server.key.c_str());
  }

  [[nodiscard]] CURL* raw() const noexcept { return raw_.get(); }

  void begin(std::string_view method) {
    curl_easy_setopt(raw(), CURLOPT_URL, fmt::format("{}/p4.v1.P4Runtime/{}", url_, method).c_str());
    outgoing.clear();
    incoming_.clear();
    status = {};
    ended = false;
  }

  void queue(std::string_view message) {
    const std::uint32_t size = htonl(message.size());
    outgoing.append(1, '\0').append(reinterpret_cast<const char*>(&size), sizeof size).append(message);
  }

  std::vector<std::string> take_messages() {
    std::vector<std::string> messages;
    std::string_view rest = incoming_;
    while (rest.size() >= prefix_bytes) {
      std::uint32_t size = 0;
      std::memcpy(&size, &rest[1], sizeof size);
      if (rest.size() - prefix_bytes < ntohl(size)) break;
      messages.emplace_back(rest.substr(prefix_bytes, ntohl(size)));
      rest.remove_prefix(prefix_bytes + ntohl(size));
    }
    incoming_.erase(0, incoming_.size() - rest.size());
    return messages;
  }

  [[nodiscard]] Failure failure() const {
    if (ended) return status;
    return {.message = error_[0] ? error_.data() : "the call ended with no gRPC status"};
  }

  std::string outgoing;
  Failure status;
  bool ended = false;

 private:
  static std::size_t on_room(char* room, std::size_t, std::size_t bytes, void* self) {
    auto& outgoing = static_cast<Transfer*>(self)->outgoing;
    if (outgoing.empty()) return CURL_READFUNC_PAUSE;
    bytes = outgoing.copy(room, bytes);
    outgoing.erase(0, bytes);
    return bytes;
  }

  static std::size_t on_body(char* data, std::size_t, std::size_t bytes, void* self) {
    return static_cast<Transfer*>(self)->incoming_.append(data, bytes).size() <= received_bytes_max ? bytes : 0;
  }

  static std::size_t on_field(char* data, std::size_t, std::size_t bytes, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    const std::string_view line{data, bytes};
    const auto colon = line.find(": ");
    if (colon == std::string_view::npos) return bytes;
    const auto name = line.substr(0, colon);
    const auto value = line.substr(colon + 2, line.find_first_of("\r\n") - colon - 2);
    if (name == "grpc-message") transfer.status.message = value;
    if (name == "grpc-status-details-bin") transfer.status.details = from_base64(std::string{value});
    if (name == "grpc-status") {
      std::from_chars(value.data(), value.data() + value.size(), transfer.status.code);
      transfer.ended = true;
    }
    return bytes;
  }

  std::string url_;
  std::string incoming_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> fields_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> raw_{curl_easy_init(), curl_easy_cleanup};
};

Channel::Channel(const P4Settings& server) : transfer_(std::make_unique<Transfer>(server)) {}
Channel::~Channel() = default;

Replies Channel::call(std::string_view method, std::string_view request, Duration patience) {
  transfer_->begin(method);
  transfer_->queue(request);
  curl_easy_setopt(transfer_->raw(), CURLOPT_POSTFIELDSIZE, static_cast<long>(transfer_->outgoing.size()));
  curl_easy_setopt(transfer_->raw(), CURLOPT_POSTFIELDS, transfer_->outgoing.data());
  curl_easy_setopt(transfer_->raw(), CURLOPT_TIMEOUT_MS, static_cast<long>(patience / 1ms));
  curl_easy_perform(transfer_->raw());
  if (transfer_->status.code != 0) return unexpected(transfer_->failure());
  return transfer_->take_messages();
}

Stream::Stream(const P4Settings& server) : server_(server), multi_(curl_multi_init()) {}

Stream::~Stream() {
  close();
  curl_multi_cleanup(multi_);
}

void Stream::close() noexcept {
  if (transfer_) curl_multi_remove_handle(multi_, transfer_->raw());
  transfer_.reset();
}

void Stream::open(std::string_view method) {
  close();
  transfer_ = std::make_unique<Transfer>(server_);
  transfer_->begin(method);
  curl_easy_setopt(transfer_->raw(), CURLOPT_FORBID_REUSE, 1L);
  curl_multi_add_handle(multi_, transfer_->raw());
}

void Stream::send(std::string_view message) {
  transfer_->queue(message);
  curl_easy_pause(transfer_->raw(), CURLPAUSE_CONT);
}

Replies Stream::receive(Duration patience) {
  int running = 0;
  curl_multi_poll(multi_, nullptr, 0, static_cast<int>(patience / 1ms), nullptr);
  curl_multi_perform(multi_, &running);
  if (running == 0 || transfer_->ended) return unexpected(transfer_->failure());
  return transfer_->take_messages();
}

void Stream::wake() noexcept { curl_multi_wakeup(multi_); }

}  // namespace linegate::switching::grpc
