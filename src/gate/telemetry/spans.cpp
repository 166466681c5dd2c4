#include "gate/telemetry/spans.hpp"

#include <fmt/format.h>

#include <bit>

namespace linegate::telemetry {
namespace {

static_assert(std::endian::native == std::endian::little, "Protobuf's fixed numbers are copied as they lie");

/// Protobuf's wire format. The field numbers are those of opentelemetry-proto's trace.proto and common.proto.
struct Message {
  std::string bytes;

  Message& number(int field, std::uint64_t value) { return varint(field << 3).varint(value); }
  Message& fixed(int field, std::uint64_t value) {
    varint(field << 3 | 1).bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Message& text(int field, std::string_view value) {
    varint(field << 3 | 2).varint(value.size()).bytes += value;
    return *this;
  }
  Message& id(int field, std::initializer_list<std::uint64_t> words) {
    varint(field << 3 | 2).varint(words.size() * 8);
    for (const std::uint64_t word : words) bytes.append_range(std::bit_cast<std::array<char, 8>>(std::byteswap(word)));
    return *this;
  }
  /// A `KeyValue`.
  Message& pair(int field, std::string_view key, const Message& value) {
    return text(field, Message{}.text(1, key).text(2, value.bytes).bytes);
  }

 private:
  Message& varint(std::uint64_t value) {
    for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
    bytes += static_cast<char>(value);
    return *this;
  }
};

class Span {
 public:
  enum Kind : std::uint8_t { server = 2, client = 3 };

  Span(Kind kind, std::string_view name, const Passage& passage, Duration wall_offset) {
    const auto nanoseconds = [&](Instant time) { return (time.time_since_epoch() + wall_offset).count(); };
    const std::uint64_t parent = kind == server ? passage.trace.parent : server_span_of(passage.id);
    message_.id(1, {passage.trace.high, passage.trace.low});
    message_.id(2, {kind == server ? server_span_of(passage.id) : client_span_of(passage.id)});
    if (parent != 0) message_.id(4, {parent});
    message_.text(5, name).number(6, kind);
    message_.fixed(7, nanoseconds(kind == server ? passage.began : passage.sent)).fixed(8, nanoseconds(passage.ended));
  }

  /// An empty value is left out.
  void text(std::string_view key, std::string_view value) {
    if (!value.empty()) message_.pair(9, key, Message{}.text(1, value));
  }
  void integer(std::string_view key, std::uint64_t value) { message_.pair(9, key, Message{}.number(3, value)); }
  void real(std::string_view key, double value) {
    message_.pair(9, key, Message{}.fixed(4, std::bit_cast<std::uint64_t>(value)));
  }
  void fail(std::string_view error) {
    text("error.type", error);
    message_.text(15, Message{}.number(3, 2).bytes);
  }
  [[nodiscard]] const std::string& bytes() const noexcept { return message_.bytes; }

 private:
  Message message_;
};

Span server_span(const Labels& labels, const Passage& passage, Duration wall_offset) {
  const std::string_view method = labels.method.empty() ? "HTTP" : labels.method;
  Span span{Span::server, fmt::format("{}{}{}", method, labels.path.empty() ? "" : " ", labels.path), passage,
            wall_offset};
  span.text("http.request.method", labels.method.empty() ? "_OTHER" : labels.method);
  span.text("http.route", labels.path);
  span.integer("http.response.status_code", labels.status);
  span.text("linegate.request_id", fmt::format("{:016x}{:016x}", passage.id.high, passage.id.low));
  if (passage.tenant) span.text("linegate.tenant", *passage.tenant);
  if (passage.agent) span.text("linegate.agent", *passage.agent);
  span.text("linegate.line", labels.line);
  span.text("linegate.route", labels.route);
  span.text("linegate.backend", labels.backend);
  span.text("linegate.reason", labels.reason);
  span.text("linegate.detour", labels.detour);
  span.text("linegate.error", labels.error);
  if (passage.score > 0) span.real("linegate.score", passage.score);
  if (passage.cost > 0) span.real("linegate.cost", units_of(passage.cost));
  // By the HTTP conventions, a client's mistake is no failure of the server.
  if (!labels.error.empty() && labels.status / 100 != 4) span.fail(labels.error);
  return span;
}

Span client_span(const Labels& labels, const Passage& passage, Duration wall_offset) {
  Span span{Span::client, fmt::format("{} {}", labels.operation, labels.model), passage, wall_offset};
  span.text("gen_ai.operation.name", labels.operation);
  span.text("gen_ai.provider.name", labels.provider);
  span.text("gen_ai.request.model", labels.model);
  if (passage.charged && !passage.estimated) {
    span.integer("gen_ai.usage.input_tokens", passage.input_tokens);
    span.integer("gen_ai.usage.output_tokens", passage.output_tokens);
  }
  span.text("linegate.replica", passage.replica_name());
  span.integer("linegate.attempts", passage.attempts);
  if (!labels.error.empty()) span.fail(labels.error);
  return span;
}

}  // namespace

std::string encode_spans(std::span<const Record> records, std::string_view service, Duration wall_offset) {
  Message scope;
  scope.text(1, Message{}.text(1, "linegate").text(2, LINEGATE_VERSION).bytes);
  for (const auto& [series, passage] : records) {
    scope.text(2, server_span(series->labels, passage, wall_offset).bytes());
    if (passage.attempts > 0 && !series->labels.operation.empty()) {
      scope.text(2, client_span(series->labels, passage, wall_offset).bytes());
    }
  }
  Message resource;
  resource.pair(1, "service.name", Message{}.text(1, service));
  resource.pair(1, "service.version", Message{}.text(1, LINEGATE_VERSION));
  return Message{}.text(1, Message{}.text(1, resource.bytes).text(2, scope.bytes).bytes).bytes;
}

}  // namespace linegate::telemetry
