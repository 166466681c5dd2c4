#include "node/engines/confine.hpp"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "common/base/descriptor.hpp"
#include "common/files/file.hpp"
#include "common/files/text.hpp"
#include "node/config/partition.hpp"

namespace linegate::node {
namespace {

namespace fs = std::filesystem;

std::string read(const fs::path& file) { return files::read_file(file, 1 << 16).value_or(""); }

Expected<void> write(const fs::path& file, std::string_view text) {
  if (std::ofstream{file} << text << std::flush) return {};
  return system_failure(file.string(), fmt::format("cannot take \"{}\"", files::trim(text)));
}

Expected<void> make_folder(const fs::path& folder) {
  if (mkdir(folder.c_str(), 0755) == 0 || errno == EEXIST) return {};
  return system_failure(folder.string(), "cannot be made");
}

/// A cgroup that limits its children can hold no process itself, so the node first moves into a child of its own.
Expected<void> hand_down(const fs::path& cgroup, std::string_view controller) {
  if (read(cgroup / "cgroup.subtree_control").contains(controller)) return {};
  return make_folder(cgroup / "node")
      .and_then([&] { return write(cgroup / "node/cgroup.procs", std::to_string(getpid())); })
      .and_then([&] { return write(cgroup / "cgroup.subtree_control", fmt::format("+{}", controller)); });
}

Expected<void> limit_memory(const Partition& partition, const fs::path& group, Launch& launch) {
  const fs::path parent = group.parent_path();
  const std::string controllers = read(parent / "cgroup.controllers");
  if (!controllers.contains("memory")) return failure("this process has no cgroup v2 with the memory controller");
  // Affinity holds the engine to its cores already, but the engine could widen that.
  const bool sets_cores = !partition.cores.empty() && controllers.contains("cpuset");
  Expected<void> done = hand_down(parent, "memory");
  if (done && sets_cores) done = hand_down(parent, "cpuset");
  if (done) done = make_folder(group);
  if (!done) return done;
  launch.owned.push_back(group);
  launch.joins.push_back(group / "cgroup.procs");
  done = write(group / "memory.max", std::to_string(*partition.memory));
  // Resident weights stay out of swap. A kernel without swap has no such file.
  if (done && fs::exists(group / "memory.swap.max")) done = write(group / "memory.swap.max", "0");
  return done && sets_cores ? write(group / "cpuset.cpus", cores_text(partition.cores)) : done;
}

/// The top group's line is like "MB:0=100;1=100". Full bandwidth is 100 on Intel and 2048 on AMD, so a share is taken
/// of what that group has.
Expected<void> limit_bandwidth(unsigned percent, const fs::path& group, Launch& launch) {
  constexpr std::uint64_t unlimited_megabytes = UINT32_MAX;
  const std::string schemata = read(group.parent_path() / "schemata");
  std::string_view line;
  for (std::string_view rest = schemata; !line.starts_with("MB:"); line = files::take_line(rest)) {
    if (rest.empty()) return failure("{} offers no allocation of memory bandwidth", group.parent_path().string());
  }
  const auto least = std::strtoull(read(group.parent_path() / "info/MB/min_bandwidth").c_str(), nullptr, 10);
  std::vector<std::string> shares;
  for (const auto piece : std::views::split(line.substr(3), ';')) {
    const std::string domain{std::string_view{piece}};
    const std::size_t value_at = domain.find('=') + 1;
    const auto full = std::strtoull(domain.c_str() + value_at, nullptr, 10);
    if (full == unlimited_megabytes) return failure("resctrl is mounted with mba_MBps, which takes no percentage");
    shares.push_back(fmt::format("{}{}", domain.substr(0, value_at), std::max({full * percent / 100, least, 1ULL})));
  }
  if (auto made = make_folder(group); !made) return made;
  launch.owned.push_back(group);
  launch.joins.push_back(group / "tasks");
  return write(group / "schemata", fmt::format("MB:{}\n", fmt::join(shares, ";")));
}

}  // namespace

Expected<void> confine(const EngineSettings& engine, const Controls& controls, Launch& launch) {
  const Partition& partition = engine.partition;
  launch.cores = partition.cores;
  if (!partition.is_whole_machine()) {
    launch.environment["CUDA_VISIBLE_DEVICES"] = fmt::to_string(fmt::join(partition.gpus, ","));
  }
  const std::string group = fmt::format("linegate-{}-{}", getpid(), engine.name);
  if (partition.memory) {
    if (const auto done = limit_memory(partition, controls.cgroup / group, launch); !done) {
      return failure("partition.memory needs a cgroup that is the node's alone, as systemd's Delegate=yes gives: {}",
                     done.error());
    }
  }
  if (partition.bandwidth_percent) {
    if (const auto done = limit_bandwidth(*partition.bandwidth_percent, controls.resctrl / group, launch); !done) {
      return failure("partition.bandwidth needs resctrl, mounted and writable: {}", done.error());
    }
  }
  return {};
}

}  // namespace linegate::node
