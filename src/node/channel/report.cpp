#include "node/channel/report.hpp"

#include <nlohmann/json.hpp>

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional{in.get<T>()};
  }
};

namespace linegate::node {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Hello, name, boot, host, port, secure, announced)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PoolReport, kind, ceiling, reserved, used, waiting, breaker_open,
                                                live_blocks, scrubbed_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AdapterReport, name, loaded)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EngineReport, name, kind, line, state, partition, running, waiting,
                                                slots, restarts, kv_tokens, kv_tokens_reserved, memory, watts,
                                                slot_watts, adapters, last_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Report, watts, pool, engines, live_buffers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Census, id, tenant, open_requests, oldest_ms, live_blocks,
                                                scrubbed_bytes)

template <class Message>
std::string encode(const Message& message) {
  return nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Message>
std::optional<Message> decode(std::string_view json) try {
  return nlohmann::json::parse(json).get<Message>();
} catch (const nlohmann::json::exception&) {
  return {};
}

template std::string encode(const Hello&);
template std::string encode(const Report&);
template std::string encode(const Census&);
template std::optional<Hello> decode(std::string_view);
template std::optional<Report> decode(std::string_view);
template std::optional<Census> decode(std::string_view);

}  // namespace linegate::node
