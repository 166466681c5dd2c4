#include "gate/telemetry/telemetry.hpp"

namespace linegate::telemetry {
namespace {

// A loop's queue holds what comes in this time at 400,000 requests a second.
constexpr Duration drain_period = 20ms;
constexpr std::size_t lines_at_once = 256;
constexpr Duration loss_log_period = 1min;

}  // namespace

Telemetry::Telemetry(Log log)
    : log_(std::move(log)),
      exporter_([this](std::size_t count, std::string_view why) { lose(traces_lost_, count, "spans", why); }) {}

Telemetry::~Telemetry() {
  thread_ = {};
  drain();
}

Recorder& Telemetry::add_recorder() {
  const std::scoped_lock lock{drain_mutex_};
  return recorders_.emplace_back();
}

Expected<Telemetry::Outputs> Telemetry::open(const Settings& settings) {
  if (!settings.access_log) return Outputs{{}, settings.traces};
  return AccessLog::open(*settings.access_log).map([&](AccessLog log) {
    return Outputs{std::move(log), settings.traces};
  });
}

void Telemetry::use(Outputs outputs) {
  drain();
  exporter_.use(std::move(outputs.collector));
  const std::scoped_lock lock{drain_mutex_};
  access_log_ = std::move(outputs.access_log);
  if (thread_.joinable()) return;
  thread_ = std::jthread{[this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(drain_period)) drain();
  }};
}

void Telemetry::drain() {
  const std::scoped_lock lock{drain_mutex_};
  Scribe scribe{wall_offset()};
  for (Recorder& recorder : recorders_) {
    // Twice, since the queue is a ring.
    for (int part = 0; part < 2; ++part) {
      const auto records = recorder.waiting();
      if (records.empty()) break;
      remember(records);
      exporter_.offer(records);
      if (access_log_) write_lines(records, scribe);
      recorder.release(records.size());
    }
  }
}

void Telemetry::write_lines(std::span<const Record> records, Scribe& scribe) {
  while (!records.empty()) {
    const auto some = records.first(std::min(records.size(), lines_at_once));
    records = records.subspan(some.size());
    lines_.clear();
    for (const Record& record : some) {
      scribe.append(lines_, record);
      lines_.push_back('\n');
    }
    const auto written = access_log_->write({lines_.data(), lines_.size()});
    lines_written_ += some.size() - (written ? 0 : written.error().lines);
    if (!written) {
      return lose(lines_lost_, written.error().lines + records.size(), "lines of the access log", written.error().why);
    }
  }
}

void Telemetry::remember(std::span<const Record> records) {
  const std::scoped_lock lock{recent_mutex_};
  for (const Record& record : records.last(std::min(records.size(), recent_max))) {
    if (record.series->labels.operation.empty() && record.series->labels.error.empty()) continue;
    if (recent_.size() == recent_max) recent_.pop_front();
    recent_.push_back(record);
  }
}

void Telemetry::lose(Losses& losses, std::size_t count, std::string_view what, std::string_view why) {
  losses.count += count;
  const Instant now = std::chrono::steady_clock::now();
  if (Instant last = losses.logged;
      (last == Instant{} || now - last >= loss_log_period) && losses.logged.compare_exchange_strong(last, now)) {
    log_(fmt::format("{} are being dropped: {}", what, why));
  }
}

std::string Telemetry::recent() const {
  std::unique_lock lock{recent_mutex_};
  std::vector records(recent_.begin(), recent_.end());
  lock.unlock();
  std::ranges::sort(records, std::greater{}, [](const Record& record) { return record.passage.ended; });
  Scribe scribe{wall_offset()};
  fmt::memory_buffer out;
  for (const Record& record : records) {
    if (out.size() > 0) out.push_back(',');
    scribe.append(out, record);
  }
  return fmt::format("[{}]", std::string_view{out.data(), out.size()});
}

std::uint64_t Telemetry::in_flight() const noexcept {
  std::uint64_t all = 0;
  for (const Recorder& recorder : recorders_) all += recorder.in_flight;
  return all;
}

Telemetry::Deliveries Telemetry::deliveries() const {
  Deliveries all{lines_written_, lines_lost_.count, exporter_.exported, traces_lost_.count};
  for (const Recorder& recorder : recorders_) {
    all.lines_dropped += recorder.lines_dropped;
    all.traces_dropped += recorder.traces_dropped;
  }
  return all;
}

}  // namespace linegate::telemetry
