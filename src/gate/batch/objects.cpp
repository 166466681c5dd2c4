#include "gate/batch/objects.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "fabric/dialect/endpoint.hpp"
#include "fabric/dialect/json_text.hpp"
#include "fabric/translate/tree.hpp"

namespace linegate::batch {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mistake, code, message, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Payer, tenant, agent, first_charge)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counts, total, completed, failed, input_tokens, cached_tokens, output_tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(File, id, tenant, created_at, expires_at, filename, purpose, bytes, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Batch, id, tenant, created_at, expires_at, payer, request_prefix, endpoint, metadata,
                                   output_lasts, input, output, errors, status, reached, counts, mistakes)

namespace {

using Json = nlohmann::json;

constexpr int version = 1;
constexpr Seconds lifetime_min = 3600;
constexpr Seconds lifetime_max = 30 * 86'400;

// A file's name need not be UTF-8.
std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string with_version(Json json) {
  json["version"] = version;
  return text_of(json);
}

template <class Stored>
Expected<void> restore_any(std::string_view text, Stored& into) {
  try {
    const Json json = Json::parse(text);
    if (json.at("version") != version) return failure("another version of Linegate wrote it");
    json.get_to(into);
    return {};
  } catch (const Json::exception&) {
    return failure("it is damaged");
  }
}

std::string plain(std::string_view raw) {
  Buffer storage;
  return std::string{dialect::unescaped(raw, storage)};
}

}  // namespace

Seconds seconds_now() { return std::chrono::system_clock::now().time_since_epoch() / 1s; }

void Batch::become(std::string_view next) {
  status = next;
  reached.try_emplace(status, seconds_now());
}

bool Batch::has_ended() const noexcept {
  return translate::is_any(status, {"completed", "failed", "expired", "cancelled"});
}

Expected<Seconds> read_lifetime(std::string_view anchor, std::string_view seconds) {
  Seconds lifetime = 0;
  if (anchor.empty() && seconds.empty()) return lifetime;
  const char* end = std::from_chars(seconds.begin(), seconds.end(), lifetime).ptr;
  if (anchor == "created_at" && end == seconds.end() && lifetime >= lifetime_min && lifetime <= lifetime_max)
    return lifetime;
  return failure(R"(An expiry needs "anchor": "created_at" and "seconds" from {} to {}.)", lifetime_min, lifetime_max);
}

Expected<Order> read_order(std::string_view body) {
  const translate::Tree tree{body};
  const auto& root = tree.root();
  if (!root.is_object()) return failure("The body must be a JSON object.");
  Order order{plain(root["input_file_id"].raw()), plain(root["endpoint"].raw())};
  if (order.input_file_id.empty()) return failure(R"(The field "input_file_id" must be the id of an uploaded file.)");
  if (root["completion_window"].raw() != "24h") return failure(R"(The field "completion_window" must be "24h".)");
  if (std::ranges::none_of(dialect::endpoints, [&](const auto& endpoint) {
        return endpoint.dialect == dialect::Dialect::openai && order.endpoint == fmt::format("/v1{}", endpoint.path);
      })) {
    return failure(
        R"(The field "endpoint" must be /v1/chat/completions, /v1/completions, /v1/embeddings or /v1/responses.)");
  }

  bool fits = !root["metadata"] || root["metadata"].is_object();
  for (const auto& member : root["metadata"]) {
    // The API's limits are in characters, each of up to four bytes.
    const auto& [key, value] = *order.metadata.insert_or_assign(plain(member.key()), plain(member.raw())).first;
    fits = fits && member.is_string() && key.size() <= 4 * 64 && value.size() <= 4 * 512 && order.metadata.size() <= 16;
  }
  if (!fits) return failure(R"("metadata" takes 16 strings of 512 characters, under names of 64.)");

  const auto& expiry = root["output_expires_after"];
  return read_lifetime(expiry["anchor"].raw(), expiry ? expiry["seconds"].json() : "").map([&](Seconds lifetime) {
    order.output_lasts = lifetime;
    return order;
  });
}

std::string shown(const File& file) {
  Json json;
  json["object"] = "file";
  json["id"] = file.id;
  json["bytes"] = file.bytes;
  json["created_at"] = file.created_at;
  json["expires_at"] = file.expires_at;
  json["filename"] = file.filename;
  json["purpose"] = file.purpose;
  json["status"] = "processed";
  return text_of(json);
}

std::string shown(const Batch& batch) {
  Json json;
  json["object"] = "batch";
  json["id"] = batch.id;
  json["endpoint"] = batch.endpoint;
  json["completion_window"] = "24h";
  json["status"] = batch.status;
  json["created_at"] = batch.created_at;
  json["expires_at"] = batch.expires_at;
  for (const std::string status :
       {"in_progress", "finalizing", "completed", "failed", "expired", "cancelling", "cancelled"}) {
    json[status + "_at"] = batch.reached.contains(status) ? Json(batch.reached.at(status)) : Json();
  }
  json["input_file_id"] = batch.input.id;
  json["output_file_id"] = batch.output.bytes > 0 ? Json(batch.output.id) : Json();
  json["error_file_id"] = batch.errors.bytes > 0 ? Json(batch.errors.id) : Json();
  json["metadata"] = batch.metadata.empty() ? Json() : Json(batch.metadata);

  Json& errors = json["errors"];
  for (const Mistake& mistake : batch.mistakes) {
    errors["object"] = "list";
    Json& error = errors["data"].emplace_back(mistake);
    if (mistake.line == 0) error["line"] = nullptr;
  }
  const Counts& counts = batch.counts;
  json["request_counts"] = {{"total", counts.total}, {"completed", counts.completed}, {"failed", counts.failed}};
  Json& usage = json["usage"];
  usage["input_tokens"] = counts.input_tokens;
  usage["input_tokens_details"]["cached_tokens"] = counts.cached_tokens;
  usage["output_tokens"] = counts.output_tokens;
  usage["output_tokens_details"]["reasoning_tokens"] = 0;
  usage["total_tokens"] = counts.input_tokens + counts.output_tokens;
  return text_of(json);
}

std::string stored(const File& file) { return with_version(file); }
std::string stored(const Batch& batch) { return with_version(batch); }
Expected<void> restore(std::string_view text, File& file) { return restore_any(text, file); }
Expected<void> restore(std::string_view text, Batch& batch) { return restore_any(text, batch); }

}  // namespace linegate::batch
