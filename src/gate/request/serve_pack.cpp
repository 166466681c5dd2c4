#include <spdlog/spdlog.h>

#include "fabric/protocol/envelope.hpp"
#include "gate/request/models.hpp"
#include "gate/request/stamps.hpp"

namespace linegate::request {
namespace {

constexpr Duration making_poll = 20ms;

/// One request makes a pack while the others wait on their loops, so that they take up no threads beside them.
loop::Task<Expected<const Packs::Download*, dialect::Error>> download_for(Request& request, std::vector<bool> routes) {
  Packs& packs = request.snapshot->packs();
  while (!packs.made(routes)) {
    if (packs.making.test_and_set()) {
      static_cast<void>(co_await request.waiter.wait(request.worker.loop.now() + making_poll));
      if (request.waiter.cancelled() != loop::Io::ok) break;
      continue;
    }
    const std::unique_ptr<Packs, void (*)(Packs*)> turn{&packs, [](Packs* held) { held->making.clear(); }};
    Expected<void> made;
    co_await request.waiter.beside([&] { made = packs.make(routes); });
    if (made) continue;
    spdlog::error("a tenant's pack cannot be made: {}", made.error());
    break;
  }
  if (const auto* download = packs.made(routes)) co_return download;
  co_return unexpected(dialect::Error{dialect::errors::overloaded, "The pack cannot be made just now.", {}, 10s});
}

protocol::Manifest manifest_of(const Request& request, const Packs::Download& download) {
  const config::Config& config = request.snapshot->config();
  const ServedPack& pack = download.pack;
  protocol::Manifest manifest{.id = pack.id,
                              .sha256 = download.sha256,
                              .partial = pack.edition && pack.edition->is_partial(),
                              .rule = pack.rule,
                              .unicode = std::string{watchdog::unicode_version()}};
  const auto offer = [&](const std::string& name, const config::Backend& backend) {
    if (may_name(*request.agent, name, backend)) manifest.token_bytes.emplace(name, backend.token_bytes);
  };
  for (const auto& route : config.routes) offer(route.name, config.backends[route.backend]);
  for (const auto& backend : config.backends) offer(backend.name, backend);
  return manifest;
}

}  // namespace

loop::Task<Passed> serve_pack(Request& request, http::Exchange& exchange) {
  const config::Config& config = request.snapshot->config();
  std::vector<bool> routes;
  routes.reserve(config.routes.size());
  for (const auto& route : config.routes) {
    routes.push_back(may_name(*request.agent, route.name, config.backends[route.backend]));
  }
  const auto download = co_await download_for(request, std::move(routes));
  if (!download) co_return unexpected(download.error());

  const std::string etag = fmt::format("\"{}\"", (*download)->pack.id);
  for (const auto& [name, value] : request.labels()) request.sink.add_field(name, value);
  request.sink.add_field("ETag", etag);
  request.sink.add_field("Cache-Control", "private, no-cache");
  if (exchange.request().field("If-None-Match").contains(etag)) {
    request.sink.begin(304, 0);
    co_await request.sink.write({}, true);
    co_return {};
  }
  const std::string head = protocol::Envelope::head(manifest_of(request, **download), request.worker.shared.pack_key);
  request.sink.add_field("Content-Type", "application/octet-stream");
  request.sink.begin(200, head.size() + (*download)->bytes.size());
  if (co_await request.sink.write(head, false) == loop::Io::ok) co_await request.sink.write((*download)->bytes, true);
  co_return {};
}

}  // namespace linegate::request
