#include "gate/service/node_side.hpp"

#include <algorithm>

namespace linegate::service {
namespace {

// Nodes try a gate twice a second.
constexpr Duration return_time = 1200ms;

}  // namespace

NodeSide::~NodeSide() {
  if (registry_) registry_->stop();
}

Expected<void> NodeSide::open(const config::Config& config, request::Shared& shared) {
  if (!config.nodes) return {};
  return nodes::Registry::open(*config.nodes).map([&](auto registry) {
    shared.nodes = registry_ = std::move(registry);
  });
}

Expected<bool> NodeSide::start(const config::Config& config, const serving::Signals& signals) {
  if (!registry_) return true;
  registry_->start([] { serving::Signals::raise(serving::Signals::changed); });
  if (config.nodes->own) {
    auto started = node::Running::start(registry_->complete(*config.nodes->own));
    if (!started) return unexpected(started.error());
    own_ = std::move(*started);
  }

  const auto is_served = [&](const config::Backend& backend) {
    return backend.engine.empty() || !registry_->offers(backend.engine, config::name_of(backend.line)).empty();
  };
  bool wants_reload = false;
  for (Instant deadline = std::chrono::steady_clock::now() + return_time;;) {
    const Instant now = std::chrono::steady_clock::now();
    auto warm = own_ ? own_->is_warm() : true;
    if (!warm) return warm;
    if (!*warm) deadline = now + return_time;
    if (*warm && (now > deadline || std::ranges::all_of(config.backends, is_served))) break;
    const int signal = signals.next(now + 20ms);
    if (signal == SIGINT || signal == SIGTERM) return false;
    wants_reload |= signal == SIGHUP;
  }
  if (wants_reload) serving::Signals::raise(SIGHUP);
  return true;
}

void NodeSide::stop(const serving::Signals& signals, int signal) {
  if (own_) own_->stop(signals, signal);
  if (registry_) registry_->stop();
}

}  // namespace linegate::service
