#include "common/serving/process.hpp"

#include <sched.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace linegate::serving {

Signals::Signals() {
  sigemptyset(&set_);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, drained, changed}) sigaddset(&set_, signal);
  pthread_sigmask(SIG_BLOCK, &set_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
}

void Signals::stop_reloading() noexcept {
  sigdelset(&set_, SIGHUP);
  sigdelset(&set_, changed);
}

int Signals::next(Instant deadline) const {
  for (Duration left; (left = deadline - std::chrono::steady_clock::now()) > 0s;) {
    const timespec patience{left / 1s, (left % 1s).count()};
    if (const int signal = sigtimedwait(&set_, nullptr, &patience); signal > 0) return signal;
  }
  return 0;
}

void Signals::raise(int signal) noexcept { kill(getpid(), signal); }

void start_log() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("linegate"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
}

void prepare_to_serve() {
  // Each open stream takes two descriptors, and the usual soft limit is 1,024.
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  // The cache, the learner and OpenSSL hold payload on the heap, so a core dump gets no memory at all.
  std::ofstream{"/proc/self/coredump_filter"} << "0";
}

std::vector<unsigned> usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {0};
  std::vector<unsigned> cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

}  // namespace linegate::serving
