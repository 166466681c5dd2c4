#include <algorithm>
#include <map>

#include "common/files/suggest.hpp"
#include "gate/config/sections.hpp"
#include "node/config/settings.hpp"

namespace linegate::config {
namespace {

using files::Setting;

/// Loading a trust store takes tens of milliseconds, so backends with the same one share it.
using TrustStores = std::map<std::filesystem::path, loop::Tls>;

relay::Target read_replica(const Setting& url, const Setting& backend, TrustStores& stores) {
  auto parsed = http::Url::parse(url.text());
  if (!parsed) url.fail(fmt::format("{} is not a usable URL: {}", url.name(), parsed.error()));
  for (const auto& endpoint : dialect::endpoints) {
    if (parsed->path.ends_with(endpoint.path)) {
      url.fail(fmt::format("{} must be the base URL; remove \"{}\" from its end", url.name(), endpoint.path));
    }
  }
  if (parsed->path.empty()) parsed->path = "/v1";

  relay::Target target{.origin = {.url = *parsed, .pool_key = parsed->address.text()}};
  if (parsed->secure) {
    const auto authorities = backend["ca"] ? backend["ca"].path() : std::filesystem::path{};
    if (!stores.contains(authorities)) stores.emplace(authorities, serving::read_trust(backend["ca"]));
    target.origin.tls = stores.at(authorities);
    target.origin.pool_key += " trusted by " + authorities.string();
  }
  return target;
}

std::optional<std::uint64_t> read_tokens(const Setting& tokens) {
  if (!tokens) return {};
  return tokens.integer(1, 1'000'000'000);
}

void read_dialects(const Setting& dialects, Backend& backend) {
  using enum dialect::Endpoint;
  constexpr int older = bit_of(chat) | bit_of(completions) | bit_of(embeddings);
  constexpr std::array<int, 4> served{older | bit_of(responses), bit_of(messages) | bit_of(count_tokens), older,
                                      bit_of(responses)};
  const auto add = [&](std::size_t choice) {
    backend.dialects.push_back(choice == 1 ? dialect::Dialect::anthropic : dialect::Dialect::openai);
    backend.endpoints |= served[choice];
  };
  for (const auto& spoken : dialects.items()) add(spoken.choice({"openai", "anthropic", "chat", "responses"}));
  if (backend.dialects.empty()) add(0);
}

void read_engine(const Setting& entry, Backend& backend) {
  for (const std::string_view key : {"url", "key", "ca", "model"}) {
    if (entry[key]) entry[key].fail(fmt::format(R"(a backend with an engine has no "{}"; its node knows that)", key));
  }
  backend.model = backend.engine = node::checked_name(entry["engine"], entry["engine"].text());
}

Backend read_backend(const Setting& entry, const http::CallLimits& usual, TrustStores& stores) {
  entry.allow({"line",    "url",        "key",      "ca",          "model",      "dialect", "aliases",
               "context", "max_output", "kv_cache", "limit_field", "timeouts",   "price",   "watts",
               "slots",   "fallback",   "attempts", "modalities",  "cache_salt", "drain",   "engine"});
  Backend backend{.name = read_name(entry)};
  if (!entry["line"])
    entry.fail(fmt::format(
        R"(backend "{}" has no line; add "line: B" for a model of your own, or "line: C" for a frontier model)",
        backend.name));
  backend.line = entry["line"].choice({"B", "C"}) == 0 ? tenants::Line::b : tenants::Line::c;

  entry["timeouts"].allow({"connect", "first_byte", "idle"});
  backend.limits = read_call_limits(entry["timeouts"], usual);
  if (entry["engine"]) read_engine(entry, backend);
  for (const auto& url : entry["url"].items()) {
    auto& replica = backend.replicas.emplace_back(read_replica(url, entry, stores));
    replica.key = serving::read_key(entry["key"]);
    replica.limits = backend.limits;
  }
  if (backend.replicas.empty() && backend.engine.empty()) {
    entry["url"].fail(fmt::format(R"(backend "{}" has no url; add "url: http://127.0.0.1:8000/v1")", backend.name));
  }

  if (entry["model"]) backend.model = entry["model"].text();
  read_dialects(entry["dialect"], backend);
  for (const auto& alias : entry["aliases"].items()) backend.aliases.push_back(alias.text());
  backend.context = read_tokens(entry["context"]);
  backend.max_output = read_tokens(entry["max_output"]);
  if (entry["kv_cache"]) backend.token_bytes = entry["kv_cache"].bytes();

  // OpenAI's reasoning models refuse max_tokens, and some other servers ignore its successor.
  const std::string host = backend.replicas.empty() ? "" : backend.replicas.front().origin.url.address.host;
  backend.completion_tokens_field = entry["limit_field"]
                                        ? entry["limit_field"].choice({"max_tokens", "max_completion_tokens"}) == 1
                                        : host.ends_with(".openai.com") || host.ends_with(".openai.azure.com");
  return backend;
}

void read_scheduling(const Setting& entry, const std::vector<Backend>& all, Backend& backend) {
  if (entry["slots"]) backend.slots = entry["slots"].integer(1, 1'000'000);
  for (const auto& name : entry["fallback"].items()) {
    const std::size_t index = find_backend(all, name, entry["fallback"].name());
    if (&all[index] == &backend) name.fail(fmt::format("backend \"{}\" cannot be its own fallback", backend.name));
    if (!std::ranges::contains(backend.fallback, index)) backend.fallback.push_back(index);
    if (backend.fallback.size() > fallbacks_max)
      name.fail(fmt::format("a backend has at most {} fallbacks", fallbacks_max));
  }
  backend.attempts =
      entry["attempts"] ? entry["attempts"].integer(1, 16) : std::max(backend.attempts, backend.fallback.size() + 1);
  if (entry["modalities"]) backend.modalities = 0;
  for (const auto& kind : entry["modalities"].items()) {
    *backend.modalities |=
        std::array<Modalities, 4>{0, image, audio, document}[kind.choice({"text", "image", "audio", "document"})];
  }
  if (entry["cache_salt"]) backend.cache_salt = entry["cache_salt"].flag();
  backend.drain = entry["drain"] && entry["drain"].flag();
}

}  // namespace

std::vector<Backend> read_backends(const Setting& backends, const http::CallLimits& usual) {
  TrustStores stores;
  std::vector<Backend> all;
  for (const auto& entry : backends.entries()) all.push_back(read_backend(entry, usual, stores));
  if (all.empty())
    backends.fail(R"(there is no backend; add "backends: {local: {line: B, url: http://127.0.0.1:8000/v1}}")");
  for (auto& backend : all) read_scheduling(backends[backend.name], all, backend);
  return all;
}

std::size_t find_backend(const std::vector<Backend>& backends, const Setting& name, std::string_view user) {
  const std::string wanted = name.text();
  const auto found = std::ranges::find(backends, wanted, &Backend::name);
  if (found != backends.end()) return found - backends.begin();
  std::vector<std::string_view> names;
  names.reserve(backends.size());
  for (const auto& backend : backends) names.push_back(backend.name);
  name.fail(fmt::format("{} uses backend \"{}\", which is not defined{}", user, wanted, files::suggest(wanted, names)));
}

}  // namespace linegate::config
