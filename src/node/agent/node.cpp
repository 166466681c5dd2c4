#include "node/agent/node.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/base/census.hpp"
#include "node/pool/cgroup.hpp"

namespace linegate::node {
namespace {

constexpr Duration report_period = 1s;
// How long a node that drains still takes requests, which gates may have sent before they heard.
constexpr Duration drain_notice = 100ms;
// After requests are cut, for the gates to hear what they used.
constexpr Duration settling_max = 3s;

Instant now() { return std::chrono::steady_clock::now(); }

}  // namespace

struct Node::Door {
  std::optional<loop::Tls> tls;
  http::ClientLimits limits;
  std::vector<std::unique_ptr<http::Handler>> handlers;
  std::deque<http::Server> servers;  // One for each worker.
};

Node::Node(Settings settings, std::unique_ptr<Memory> memory)
    : settings_(std::move(settings)),
      hello_{.name = settings_.name,
             .boot = seal::random_key(),
             .host = settings_.advertise,
             .secure = settings_.listen.tls.has_value()},
      pool_(std::move(memory), settings_.ceiling),
      workers_(settings_.threads),
      gates_(settings_, control_.loop) {
  const Controls controls{.cgroup = own_cgroup()};
  for (const auto& engine : settings_.engines) {
    engines_.emplace_back(engine, controls, control_.client, control_.loop, [this] { send_report(); });
  }
  reading_.engines.resize(engines_.size());
  add_chore([this](loop::Waiter& waiter) { return measure(waiter); });

  gates_.on_connect([this](Gate& gate) {
    gate.send(messages::hello, encode(hello_));
    gate.send(messages::report, encode(report()));
  });
  gates_.on(messages::census, [this](Gate& gate, std::string_view question) { answer_census(gate, question); });
  gates_.on(messages::prefetch, [this](Gate&, std::string_view names) {
    const auto cut = names.find('\n');
    Engine* found = engine(names.substr(0, cut));
    if (const auto adapter = found ? found->find_adapter(names.substr(cut + 1)) : std::nullopt) {
      found->adapters().expect(*adapter);
    }
  });
}

Node::~Node() = default;

seal::Digest Node::secret(std::string_view purpose) const { return derive_secret(settings_.key, boot(), purpose); }

Engine* Node::engine(std::string_view name) noexcept {
  const auto found = std::ranges::find_if(engines_, [&](const Engine& one) { return one.settings().name == name; });
  return found == engines_.end() ? nullptr : &*found;
}

Node::Door& Node::add_door(const MakeHandler& make, std::optional<loop::Tls> tls, const http::ClientLimits& limits) {
  Door& door = *doors_.emplace_back(std::make_unique<Door>(std::move(tls), limits));
  for (Worker& worker : workers_) door.servers.emplace_back(worker.loop, *door.handlers.emplace_back(make(worker)));
  open_servers_ += workers_.size();
  return door;
}

Expected<std::uint16_t> Node::listen(const loop::Address& address, Door& door) {
  const auto on_accept = [this, &door](int descriptor) {
    const std::size_t turn = next_worker_++ % workers_.size();
    workers_[turn].loop.post(
        [&door, turn, descriptor] { door.servers[turn].adopt(descriptor, door.tls, door.limits); });
  };
  return loop::Listener::open(control_.loop, address, on_accept).map([&](auto listener) {
    return listeners_.emplace_back(std::move(listener))->port();
  });
}

Report Node::report() const {
  const Pool::Status pool = pool_.status();
  Report report{.watts = reading_.watts,
                .pool = {std::string{pool_.memory().kind()}, pool_.ceiling(), pool.reserved, pool.used, pool.waiting,
                         pool.breaker_open, pool.live_blocks, pool.scrubbed_bytes},
                .live_buffers = count_buffers().live};
  for (const Engine& engine : engines_) {
    const Gauges::Share& share = reading_.engines[report.engines.size()];
    EngineReport& entry = report.engines.emplace_back(engine.report());
    std::tie(entry.memory, entry.watts, entry.slot_watts) = std::tie(share.memory, share.watts, share.slot_watts);
    if (draining_) entry.state = "stopping";
  }
  return report;
}

void Node::send_report() {
  const std::string text = encode(report());
  for (Gate& gate : gates_.all()) gate.send(messages::report, text);
}

void Node::answer_census(Gate& gate, std::string_view question) {
  auto census = decode<Census>(question);
  if (!census) return;
  const Pool::Holdings holdings = pool_.holdings(census->tenant);
  census->open_requests = holdings.visits;
  census->oldest_ms = holdings.oldest ? (now() - *holdings.oldest) / 1ms + 1 : 0;
  census->live_blocks = holdings.live_blocks;
  census->scrubbed_bytes = holdings.scrubbed_bytes;
  gate.send(messages::census, encode(*census));
}

loop::Task<> Node::measure(loop::Waiter& waiter) {
  std::optional<gpu::Telemetry> telemetry;
  Gauges gauges{settings_.engines, "/sys/class/powercap", std::max(std::thread::hardware_concurrency(), 1U)};
  bool breaker_open = false;
  do {
    std::vector<Gauges::Activity> activity;
    activity.reserve(engines_.size());
    for (const Engine& engine : engines_) activity.push_back({engine.session(), engine.slot_time()});
    Gauges::Reading reading;
    co_await waiter.beside([&] {
      if (!telemetry) telemetry.emplace();
      reading = gauges.read(telemetry->cards(), activity, now());
      pool_.check();
    });
    reading_ = std::move(reading);
    if (const auto pool = pool_.status(); std::exchange(breaker_open, pool.breaker_open) != pool.breaker_open) {
      spdlog::warn("the pool's breaker {}: {} of {} bytes are used", breaker_open ? "opens" : "closes", pool.used,
                   pool_.ceiling());
    }
    send_report();
  } while (co_await waiter.sleep_until(control_.loop.now() + report_period) == loop::Io::ok);
}

loop::Detached Node::own(loop::Task<> task) {
  ++tasks_;
  co_await task;
  if (--tasks_ == 0) control_.loop.stop();
}

void Node::start(std::uint16_t port) {
  hello_.port = port;
  if (!settings_.warning.empty()) spdlog::warn("{}", settings_.warning);
  control_.loop.post([this] {
    for (Engine& engine : engines_) own(engine.supervise());
    for (Gate& gate : gates_.all()) own(gates_.keep(gate));
    for (const auto& chore : chores_) own(chore(chore_waiters_.emplace_back(control_.loop)));
  });
  control_.thread = std::thread{[this] { control_.loop.run(); }};
  for (Worker& worker : workers_) worker.thread = std::thread{[&worker] { worker.loop.run(); }};
}

void Node::on_each_server(const std::function<void(http::Server&)>& work) {
  // By way of the control loop, so that it comes after every connection that was accepted there.
  control_.loop.post([this, work] {
    listeners_.clear();
    for (const auto& door : doors_) {
      for (std::size_t i = 0; i < workers_.size(); ++i) {
        workers_[i].loop.post([work, &server = door->servers[i]] { work(server); });
      }
    }
  });
}

bool Node::has_drained() const {
  return open_servers_ == 0 && std::ranges::all_of(drain_conditions_, [](const auto& is_done) { return is_done(); });
}

void Node::stop(const std::function<bool()>& wait) {
  draining_ = true;
  control_.loop.post([this] { send_report(); });
  bool patient = true;
  for (const Instant heard = now() + drain_notice; patient && now() < heard;) patient = wait();
  on_each_server([this](http::Server& server) { server.drain([this] { --open_servers_; }); });
  while (patient && !has_drained()) patient = wait();

  on_each_server([](http::Server& server) { server.cancel(); });
  for (const Instant end = now() + settling_max; open_servers_ > 0 || (!has_drained() && now() < end);) {
    std::this_thread::sleep_for(5ms);
  }
  control_.loop.post([this] {
    for (loop::Waiter& waiter : chore_waiters_) waiter.cancel(loop::Io::stopped);
    gates_.stop();
    for (Engine& engine : engines_) engine.stop();
  });
  control_.thread.join();
  for (Worker& worker : workers_) {
    worker.loop.post([&worker] { worker.loop.stop(); });
    worker.thread.join();
  }
}

}  // namespace linegate::node
