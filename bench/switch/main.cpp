// bench_switch xdp|tc 4|6 FLOWS: fills the switch on the device "in", and prints its timings as a line of JSON.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/ranges.h>
#include <linux/pkt_cls.h>

#include <map>
#include <thread>

#include "common/base/invariant.hpp"
#include "gate/switch/ebpf/hook.hpp"
#include "gate/switch/frames_test.hpp"
#include "gate/switch/switch.hpp"

namespace {

using namespace linegate;
using namespace linegate::switching;

alignas(8) constexpr unsigned char object_file[] = {
#include "peers.bpf.o.inc"
};

constexpr int rounds = 7;
constexpr int packets_per_round = 1'000'000;
constexpr std::array<std::string_view, 4> tenants{"a", "b", "c", "d"};

protocol::Ip numbered(const char* base, std::uint32_t number) {
  auto ip = protocol::Ip::parse(base).value();
  for (std::size_t at = 0; at < 3; ++at) ip.bytes[15 - at] = number >> 8 * at;
  return ip;
}

/// As `vary` in peers.bpf.c draws it.
Flow flow_of(std::uint32_t number, bool v4) {
  return {.id = number,
          .node = v4 ? protocol::DataPorts{numbered("10.0.0.0", number >> 8), false, 7168, 256}
                     : protocol::DataPorts{numbered("fd00:2::", 0), true, 7000},
          .flags = {.agent = number & 4095, .flow = number},
          .source = numbered(v4 ? "11.0.0.0" : "fd00:1::", number),
          .tenant = tenants[number % tenants.size()],
          .bytes = 1ULL << 40};
}

double seconds_since(Instant start) { return seconds_of(std::chrono::steady_clock::now() - start); }

}  // namespace

int main(int argc, char** argv) {
  INVARIANT(argc == 4);
  const std::string hook = argv[1];
  const bool v4 = argv[2][0] == '4';
  const std::uint64_t flows = std::stoul(argv[3]);

  const Settings settings{.kind = hook == "xdp" ? Kind::xdp : Kind::tc,
                          .interfaces = {"in"},
                          .flows = std::max<std::uint32_t>(flows, Settings{}.flows),
                          .idle = 1h,
                          .rate = 1'000'000'000'000};
  auto table = Switch::open(settings, [](const Event&) {});
  if (!table) {
    fmt::print(stderr, "{}\n", table.error());
    return 1;
  }
  std::vector<Flow> all(flows);
  for (std::uint32_t number = 0; number < flows; ++number) all[number] = flow_of(number, v4);
  const auto start = std::chrono::steady_clock::now();
  for (const auto& flow : all) (*table)->add(flow, [](Switch::Added added) { INVARIANT(added.has_value()); });
  const double add_ns = seconds_since(start) * 1e9 / flows;
  const Descriptor ours = Hook::find("in").value().program();
  const auto first = all[0].node.place_of(all[0].flags);
  const auto frame = std::string(12, '\2') + Frame{first, *all[0].source}.bytes();

  bpf_object* object = bpf_object__open_mem(object_file, sizeof object_file, nullptr);
  bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &flows, sizeof flows);
  bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "plain_flows"), settings.flows);
  INVARIANT(bpf_object__load(object) == 0);
  for (const auto& flow : all) {
    const auto place = flow.node.place_of(flow.flags);
    const std::pair<protocol::Ip, std::uint32_t> key{place.address, place.port};
    const Counters zero;
    INVARIANT(bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "plain_flows"), &key, &zero, 0) == 0);
  }

  const auto program = [&](const std::string& name) {
    return bpf_program__fd(bpf_object__find_program_by_name(object, (name + hook).c_str()));
  };
  const std::map<std::string, int> contenders{
      {"linegate", ours.get()}, {"plain", program("plain_")}, {"empty", program("empty_")}};
  std::map<std::string, std::vector<double>> ns;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [name, timed] : contenders) {
      const int slot = 0;
      const int next = bpf_object__find_map_fd_by_name(object, ("next_" + hook).c_str());
      INVARIANT(bpf_map_update_elem(next, &slot, &timed, 0) == 0);
      bpf_test_run_opts run{.sz = sizeof run, .data_in = frame.data(), .repeat = packets_per_round};
      run.data_size_in = frame.size();
      INVARIANT(bpf_prog_test_run_opts(program("vary_"), &run) == 0);
      INVARIANT(static_cast<int>(run.retval) == (hook == "xdp" ? XDP_PASS : TC_ACT_UNSPEC));
      ns[name].push_back(run.duration);
    }
  }
  std::this_thread::sleep_for(700ms);
  INVARIANT((*table)->totals().passed == std::uint64_t{rounds} * packets_per_round);
  fmt::print(R"({{"add": {}, "linegate": {}, "plain": {}, "empty": {}}})", add_ns, ns["linegate"], ns["plain"],
             ns["empty"]);
}
