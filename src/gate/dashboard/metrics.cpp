#include <unistd.h>

#include <fstream>

#include "gate/dashboard/views.hpp"
#include "gate/lockouts/lockouts.hpp"
#include "gate/store/store.hpp"
#include "gate/telemetry/exposition.hpp"
#include "gate/telemetry/telemetry.hpp"

namespace linegate::dashboard {
namespace {

using request::Backend;
using schedule::Scheduler;
using telemetry::Exposition;

void expose_backends(Exposition& out, const request::Snapshot& snapshot) {
  const auto each_backend = [&](auto value_of) {
    for (const Backend& backend : snapshot.backends()) {
      const auto line = config::name_of(backend.settings.line);
      out.sample(value_of(backend), Exposition::labels({{"line", line}, {"backend", backend.settings.name}}));
    }
  };
  out.gauge("linegate_backend_running", "Requests in a slot.");
  each_backend([](const Backend& backend) { return backend.state->scheduler.status().running; });
  out.gauge("linegate_backend_waiting", "Live requests in the queue.");
  each_backend([](const Backend& backend) { return backend.state->scheduler.status().waiting; });
  out.gauge("linegate_backend_waiting_in_background", "Lines of batches in the queue.");
  each_backend([](const Backend& backend) { return backend.state->scheduler.status().waiting_in_background; });
  out.gauge("linegate_backend_drained", "1 if it takes no new requests.");
  each_backend([](const Backend& backend) { return backend.drained(); });

  const auto each_replica = [&](auto value_of) {
    for (const Backend& backend : snapshot.backends()) {
      for (const auto& replica : backend.replicas) {
        if (const std::optional<double> value = value_of(backend.state->scheduler.status(replica->name))) {
          out.sample(*value, Exposition::labels({{"backend", backend.settings.name}, {"replica", replica->name}}));
        }
      }
    }
  };
  out.gauge("linegate_replica_up", "0 while it is ejected.");
  each_replica([](const Scheduler::ReplicaStatus& status) { return !status.ejected; });
  out.gauge("linegate_replica_running", "Requests in its slots.");
  each_replica([](const Scheduler::ReplicaStatus& status) { return status.running; });
  out.gauge("linegate_replica_slots", "Requests that it may run at once. Absent if there is no limit.");
  each_replica([](const Scheduler::ReplicaStatus& status) { return status.slots; });
}

void expose_process(Exposition& out, WallTime started) {
  timespec cpu{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  std::uint64_t mapped_pages = 0;
  std::uint64_t resident_pages = 0;
  std::ifstream{"/proc/self/statm"} >> mapped_pages >> resident_pages;
  out.counter("process_cpu_seconds_total", "User and system time.").sample(cpu.tv_sec + cpu.tv_nsec / 1e9);
  out.gauge("process_resident_memory_bytes", "Resident memory.").sample(resident_pages * getpagesize());
  out.gauge("process_start_time_seconds", "Since 1970.").sample(seconds_of(started.time_since_epoch()));
  out.gauge("linegate_build_info", "Always 1.").sample(1, Exposition::labels({{"version", LINEGATE_VERSION}}));
}

}  // namespace

std::string metrics(const request::Shared& shared, const request::Snapshot& snapshot) {
  Exposition out;
  telemetry::expose_requests(out, *shared.telemetry);
  expose_backends(out, snapshot);
  expose_nodes(out, shared.nodes.get());
  expose_flows(out, *shared.flows);
  const config::Config& config = snapshot.config();
  out.gauge("linegate_spool_bytes", "Bodies that wait on disk.").sample(shared.spool->bytes());
  out.gauge("linegate_spool_limit_bytes", "The setting spool.size.").sample(config.spool.bytes);
  out.gauge("linegate_cache_bytes", "Replies in the exact cache.").sample(shared.line_a->cache.bytes());
  out.gauge("linegate_lockouts", "Agents that are locked out.")
      .sample(shared.tenants->lockouts().in_force(std::chrono::system_clock::now()).size());
  out.gauge("linegate_store_cut_off", "1 while it cannot reach its fleet's database.")
      .sample(*shared.tenants->store().place().is_cut_off);
  expose_process(out, shared.telemetry->started);
  return std::move(out.text);
}

}  // namespace linegate::dashboard
