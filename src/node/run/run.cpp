#include "node/run/run.hpp"

#include <spdlog/spdlog.h>

#include "node/agent/front.hpp"
#include "node/embed/residents.hpp"
#include "node/ingest/ingest.hpp"

namespace linegate::node {

struct Running::Parts {
  Parts(Settings settings, Residents loaded)
      : node(std::move(settings), std::move(loaded.memory)), residents(std::move(loaded.engines)) {}

  Node node;
  std::vector<std::unique_ptr<Resident>> residents;  // They work in the node's memory, so they go first.
  std::unique_ptr<ingest::Ingest> ingest;
  bool is_serving = false;
};

Running::Running(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Expected<std::unique_ptr<Running>> Running::start(Settings settings) {
  auto residents = start_residents(settings);
  if (!residents) return unexpected(residents.error());
  auto running = std::make_unique<Running>(std::make_unique<Parts>(std::move(settings), std::move(*residents)));
  Node& node = running->parts_->node;
  const auto& [address, tls] = node.settings().listen;
  const auto make_front = [&](Worker& worker) { return std::make_unique<Front>(node, worker); };
  const auto port = node.listen(address, node.add_door(make_front, tls, Front::limits));
  if (!port) return unexpected(port.error());

  if (const auto& wanted = node.settings().ingest) {
    auto opened = ingest::Ingest::open(node, *wanted);
    if (!opened) return unexpected(opened.error());
    running->parts_->ingest = std::move(*opened);
  }

  node.start(*port);
  running->parts_->is_serving = true;
  spdlog::info(R"(node "{}" is at {}://{}, with a pool of {} MiB)", node.settings().name, tls ? "https" : "http",
               loop::Address{address.host, *port}.text(), node.pool().ceiling() >> 20);
  return running;
}

Running::~Running() {
  if (parts_->is_serving) parts_->node.stop([] { return false; });
}

Expected<bool> Running::is_warm() const {
  bool warm = true;
  for (const Engine& engine : parts_->node.engines()) {
    if (engine.settings().kind == EngineSettings::Kind::url) continue;
    const EngineReport report = engine.report();
    if (report.restarts > 0) return failure(R"(engine "{}" did not start: {})", report.name, report.last_error);
    warm &= report.is_ready();
  }
  return warm;
}

void Running::stop(const serving::Signals& signals, int signal) {
  const Duration patience = signal == SIGTERM ? parts_->node.settings().drain_timeout : 0s;
  const Instant deadline = std::chrono::steady_clock::now() + patience;
  parts_->is_serving = false;
  parts_->node.stop([&] {
    const Instant now = std::chrono::steady_clock::now();
    const int next = now < deadline ? signals.next(now + 10ms) : SIGINT;
    return next != SIGINT && next != SIGTERM;
  });
}

Expected<Settings> load(const std::filesystem::path& config_file) {
  return files::read_settings(files::Setting::load(config_file),
                              [](const files::Setting& root) { return read_settings(root, Use::alone); });
}

Expected<void> serve(const std::filesystem::path& config_file) {
  serving::start_log();
  auto settings = load(config_file);
  if (!settings) return unexpected(settings.error());
  serving::Signals signals;
  serving::prepare_to_serve();
  const auto running = Running::start(std::move(*settings));
  if (!running) return unexpected(running.error());

  int signal = 0;
  while ((signal = signals.next()) != SIGTERM && signal != SIGINT) {
    if (signal == SIGHUP) spdlog::warn("a node reads its configuration only when it starts");
  }
  spdlog::info("stopping");
  (*running)->stop(signals, signal);
  return {};
}

}  // namespace linegate::node
