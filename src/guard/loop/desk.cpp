#include "guard/loop/desk.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <numeric>

namespace linegate::control {
namespace {

constexpr Duration tick_period = 5ms;
constexpr Duration caller_patience = 3s;
constexpr std::size_t callers_max = 32;
constexpr std::size_t news_max = 256;
constexpr const char* control_door = "control";

std::uint64_t sum(const auto& counts) { return std::reduce(counts.begin(), counts.end()); }

std::uint64_t bad_messages(const Pulse& pulse) {
  std::uint64_t bad = 0;
  for (const Pulse::Message& message : pulse.messages) bad += message.bad;
  return bad;
}

std::string machine_of(const guard::Config& config) {
  if (!config.layout.front().name.empty())
    return fmt::format("a robot with {} joints in {} groups", config.outputs.size(), config.groups.size());
  const auto* arm = std::get_if<guard::ArmConfig>(&config.groups.front());
  if (!arm) return "a vehicle with speed and steering";
  return fmt::format("a robot with {} joints in {} mode", config.outputs.size(),
                     guard::mode_names[static_cast<std::size_t>(arm->mode)]);
}

Answer answer_to_reset(const Pulse& pulse, const Config& config) {
  switch (pulse.reset) {
    case Reset::done:
      if (pulse.stop) return {false, fmt::format("reset, but stopped again at once: {}", cause_of(*pulse.stop))};
      return {true, "the stop is cleared"};
    case Reset::not_stopped:
      return {true, "there is no stop to clear"};
    case Reset::fault_stands:
      return {false, "not reset, since a fault stands: " + describe(pulse.standing, config.buses)};
    case Reset::still_moving:
      break;
  }
  return {false, "not reset, since the robot is still braking or has no valid state; try again when it is at rest"};
}

}  // namespace

void News::add(std::string line) {
  const std::lock_guard lock{lock_};
  if (lines_.size() == news_max) lines_.pop_front();
  lines_.push_back(std::move(line));
}

std::deque<std::string> News::take() {
  const std::lock_guard lock{lock_};
  return std::exchange(lines_, {});
}

Expected<DeskConfig> read_desk_config(const files::Setting& root) {
  return files::read_settings(root, [](const files::Setting& settings) {
    DeskConfig config;
    if (settings["triage"]) config.triage = triage::read_config(settings["triage"]);
    if (const files::Setting metrics = settings["run"]["metrics"]) {
      const Expected<loop::Address> address = loop::Address::parse(metrics.text());
      if (!address) metrics.fail(address.error());
      config.metrics = *address;
    }
    return config;
  });
}

Desk::Desk(const Config& config, const DeskConfig& own, Engine& engine, News& news)
    : config_(config),
      own_(own),
      engine_(engine),
      news_(news),
      timer_(loop_, [this] { tick(); }),
      server_(loop_, *this),
      reported_(config) {}

Expected<void> Desk::start() {
  door_ = ring::open_door(config_.folder / control_door);
  if (!door_) return system_failure((config_.folder / control_door).string(), "cannot listen");
  if (own_.metrics) {
    auto listener = loop::Listener::open(loop_, *own_.metrics, [this](int connection) {
      server_.adopt(connection, std::nullopt, {.body_bytes_max = 1024});
    });
    if (!listener) return unexpected(listener.error());
    listener_ = std::move(*listener);
    news_.add(fmt::format("metrics at http://{}/metrics", loop::Address{own_.metrics->host, listener_->port()}.text()));
  }
  if (own_.triage) {
    adviser_.emplace(loop_, *own_.triage, [this](const Expected<triage::Advice>& advice) { note(advice); });
    next_summary_ = loop_.now() + own_.triage->summary;
  }
  timer_.set(loop_.now());
  thread_ = std::thread{[this] { loop_.run(); }};
  return {};
}

Desk::~Desk() {
  if (door_) unlink((config_.folder / control_door).c_str());
  if (!thread_.joinable()) return;
  loop_.post([this] {
    adviser_.reset();
    listener_.reset();
    server_.drain([this] { loop_.stop(); });
    server_.cancel();
  });
  thread_.join();
}

Status Desk::status() {
  Status status{config_};
  engine_.read(status);
  status.records = records_;
  status.advice_refused = advice_refused_;
  const std::lock_guard lock{advice_lock_};
  status.advice = advice_;
  return status;
}

void Desk::tick() {
  timer_.set(loop_.now() + tick_period);
  const Status now = status();
  const bool runs = now.pulse.started && !now.pulse.stop && !now.standing_in;
  std::string line = runs ? "running" : headline(now, config_);
  // A standing fault's figures change all the time.
  const auto kind = [](std::string_view text) { return text.substr(0, text.find_first_of("0123456789")); };
  if (kind(line) != kind(headline_)) news_.add(line);
  headline_ = std::move(line);
  if (adviser_) triage(now.pulse);

  engine_.policy().admit();
  engine_.driver().admit();
  while (callers_.size() < callers_max) {
    Descriptor connection{accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (!connection) break;
    callers_.push_back({std::move(connection), loop_.now()});
  }
  callers_.remove_if(
      [&](Caller& caller) { return serve(caller, now) || loop_.now() - caller.since > caller_patience; });
}

bool Desk::serve(Caller& caller, const Status& status) {
  Answer answer;
  if (caller.reset == 0) {
    std::array<char, 16> text{};
    const ssize_t size = recv(caller.connection.get(), text.data(), text.size(), 0);
    if (size < 0) return errno != EAGAIN;
    const std::string_view request{text.data(), static_cast<std::size_t>(size)};
    if (request == "status") answer = {true, as_json(status, config_)};
    if (request == "stop") {
      engine_.request_stop();
      answer = {true, "the guard is stopping"};
    }
    if (request == "reset" && status.standing_in) answer = {false, "not reset, since the control thread is stalled"};
    if (request == "reset" && !status.standing_in) caller.reset = engine_.request_reset();
  }
  if (caller.reset > status.pulse.resets_answered) return false;
  if (caller.reset != 0) answer = answer_to_reset(status.pulse, config_);
  const std::string reply = (answer.granted ? '+' : '-') + answer.text;
  send(caller.connection.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  return true;
}

void Desk::triage(const Pulse& pulse) {
  const bool incident = pulse.incidents != reported_.incidents;
  const bool summary = own_.triage->summary > 0s && loop_.now() >= next_summary_;
  if (incident || summary) {
    auto limited = pulse.limited_for;
    std::ranges::transform(limited, reported_.limited_for, limited.begin(), std::minus{});
    limited[static_cast<std::size_t>(guard::Cause::no_command)] = 0;
    const std::uint64_t cycles = pulse.verdicts[0] + pulse.verdicts[1] - reported_.verdicts[0] - reported_.verdicts[1];
    // How long ago the last report was must not show in an incident, or no two would read the same.
    triage::Situation situation{.incident = incident, .machine = machine_of(config_.guard())};
    if (incident) {
      situation.cause = cause_of(pulse.last_incident);
      situation.subject = subject_of(pulse.last_incident, config_);
    } else {
      situation.cause = guard::cause_names[std::ranges::max_element(limited) - limited.begin()];
      situation.limited = triage::share_in_words(sum(limited), cycles);
      situation.bus_errors = bad_messages(pulse) != bad_messages(reported_);
    }
    if (incident || cycles > 0) adviser_->consider(situation);
    reported_ = pulse;
    next_summary_ = loop_.now() + own_.triage->summary;
  }
  engine_.set_damping(adviser_->damping(std::chrono::steady_clock::now()));
}

void Desk::note(const Expected<triage::Advice>& advice) {
  advice_refused_ += !advice;
  news_.add(advice ? sentence(*advice) : "no advice from the model: " + advice.error());
  const std::lock_guard lock{advice_lock_};
  if (advice) advice_ = *advice;
}

loop::Task<> Desk::handle(http::Exchange& exchange) {
  if (!co_await exchange.read_body()) co_return;
  const std::string_view target = exchange.request().target();
  const bool found = target.substr(0, target.find('?')) == "/metrics";
  const std::string text = found ? as_metrics(status(), config_) : "Metrics are at /metrics.\n";
  co_await exchange.reply(found ? 200 : 404, "text/plain; version=0.0.4", text);
}

loop::Task<> Desk::refuse(http::Exchange& exchange, const http::BadRequest& bad) {
  co_await exchange.reply(bad.status, "text/plain", bad.message);
}

Expected<Answer> ask_guard(const std::filesystem::path& folder, std::string_view request) {
  const Descriptor connection = ring::knock(folder / control_door);
  if (!connection) return system_failure(folder.string(), "no guard is running here");
  std::string reply(256 << 10, '\0');
  const ssize_t size = send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0
                           ? -1
                           : recv(connection.get(), reply.data(), reply.size(), 0);
  if (size <= 0) return failure("{}: the guard did not answer", folder.string());
  return Answer{reply[0] == '+', reply.substr(1, size - 1)};
}

}  // namespace linegate::control
