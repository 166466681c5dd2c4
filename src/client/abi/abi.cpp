#include <charconv>
#include <cstddef>

#include "client/client.hpp"
#include "linegate_client.h"

namespace {

using linegate::Expected;
using linegate::failure;
using linegate::client::Client;
using linegate::client::Reply;

thread_local std::string last_error;

/// No exception may cross into C.
int guarded(auto work) noexcept {
  try {
    const Expected<void> done = work();
    if (done) return 0;
    last_error = done.error();
  } catch (const std::exception& error) {
    last_error = error.what();
  }
  return -1;
}

Client* client_of(linegate_client* handle) noexcept { return reinterpret_cast<Client*>(handle); }

const char* or_empty(const char* text) noexcept { return text ? text : ""; }

linegate_reply head_of(const Reply& reply) noexcept {
  linegate_reply head{.status = reply.status};
  const std::string_view retry_after = reply.field("Retry-After");
  std::from_chars(retry_after.data(), retry_after.data() + retry_after.size(), head.retry_after_s);
  reply.field("Linegate-Line").copy(&head.line, 1);
  reply.field("Linegate-Route").copy(head.route, sizeof head.route - 1);
  reply.field("X-Request-Id").copy(head.request_id, sizeof head.request_id - 1);
  return head;
}

}  // namespace

const char* linegate_client_error() { return last_error.c_str(); }

linegate_client* linegate_client_open(const linegate_client_options* options) {
  Client* client = nullptr;
  guarded([&]() -> Expected<void> {
    if (!options || options->size < offsetof(linegate_client_options, direct_bytes))
      return failure("set size to sizeof(linegate_client_options)");
    linegate::client::Options wanted{.url = or_empty(options->url),
                                     .key = or_empty(options->key),
                                     .public_key_file = or_empty(options->public_key_file),
                                     .ca_file = or_empty(options->ca_file),
                                     .cache_file = or_empty(options->cache_file),
                                     .answer_locally = options->answer_locally != 0};
    if (options->refresh_s > 0) wanted.refresh = std::chrono::seconds{options->refresh_s};
    if (options->timeout_s > 0) wanted.timeout = std::chrono::seconds{options->timeout_s};
    if (options->size >= sizeof *options && options->direct_bytes > 0) wanted.direct_bytes = options->direct_bytes;
    return Client::open(std::move(wanted)).map([&](std::unique_ptr<Client> opened) { client = opened.release(); });
  });
  return reinterpret_cast<linegate_client*>(client);
}

void linegate_client_close(linegate_client* client) { delete client_of(client); }

int linegate_client_refresh(linegate_client* client) {
  return guarded([&] { return client ? client_of(client)->refresh() : failure("the client is null"); });
}

int linegate_client_stamp(linegate_client* client, const char* path, const char* body, size_t size, char* stamp) {
  return guarded([&]() -> Expected<void> {
    if (!client || !path || !body || !stamp) return failure("an argument is null");
    const std::string text = client_of(client)->prepare(path, {body, size}, Client::Answering::by_gate).stamp;
    if (text.size() >= LINEGATE_STAMP_SIZE) return failure("the stamp is longer than any that a gate can ask for");
    stamp[text.copy(stamp, text.size())] = '\0';
    return {};
  });
}

int linegate_client_send(linegate_client* client, const char* path, const char* body, size_t size,
                         linegate_on_bytes on_bytes, void* context, linegate_reply* reply) {
  return guarded([&]() -> Expected<void> {
    if (!client || !path || !body || !on_bytes || !reply) return failure("an argument is null");
    *reply = {};
    const auto pass_on = [&](const Reply& head, std::string_view bytes) {
      if (reply->status == 0) *reply = head_of(head);
      return on_bytes(context, reply, bytes.data(), bytes.size()) == 0;
    };
    return client_of(client)->send(path, {body, size}, pass_on).map([&](const Reply& head) { *reply = head_of(head); });
  });
}
