#pragma once

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <mutex>
#include <thread>

#include "common/base/descriptor.hpp"
#include "gate/switch/frames_test.hpp"
#include "gate/switch/switch.hpp"

namespace linegate::switching {

inline bool shell(const std::string& command) {
  return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

template <class Condition>
[[nodiscard]] bool eventually(Condition holds) {
  for (int tries = 0; tries < 3000; ++tries) {
    if (holds()) return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

/// linegate.p4, compiled once for all tests.
struct CompiledProgram {
  std::filesystem::path folder = std::filesystem::temp_directory_path() / fmt::format("linegate-p4-{}", getpid());
  bool made = std::filesystem::create_directory(folder) &&
              shell(fmt::format("p4c-bm2-ss -DFLOWS=1024 src/gate/switch/p4/linegate.p4 -o {0}/linegate.json "
                                "--p4runtime-files {0}/linegate.bin",
                                folder.string()));
  ~CompiledProgram() { std::filesystem::remove_all(folder); }
};

/// A real switch of each kind between two veth pairs, in a network namespace of the test's own:
/// client - in [switch] out - node.
class OnEachSwitch : public testing::TestWithParam<Kind> {
 protected:
  void SetUp() override {
    if (GetParam() != Kind::p4 && !LINEGATE_EBPF) GTEST_SKIP() << "skipped: needs clang and libbpf-dev";
    if (GetParam() == Kind::p4 && !shell("(command -v p4c-bm2-ss && command -v simple_switch_grpc) >/dev/null")) {
      GTEST_SKIP() << "skipped: needs p4c-bm2-ss and simple_switch_grpc on PATH";
    }
    if (unshare(CLONE_NEWNET) != 0) GTEST_SKIP() << "skipped: needs root";
    ASSERT_TRUE(
        shell("PATH=$PATH:/usr/sbin:/sbin; ip link add client type veth peer name in && "
              "ip link add out type veth peer name node && "
              "for name in lo client in out node; do ip link set $name up; done"));
    client_ = tap("client");
    node_ = tap("node");
    settings = {.kind = GetParam(), .interfaces = {"in"}, .flows = 1000, .idle = 10min};
    if (GetParam() != Kind::p4) {
      ASSERT_TRUE(
          shell("PATH=$PATH:/usr/sbin:/sbin; tc qdisc add dev in clsact && tc filter add dev in ingress "
                "prio 2 protocol all u32 match u32 0 0 action mirred egress redirect dev out"));
      return;
    }
    static const CompiledProgram program;
    ASSERT_TRUE(program.made);
    settings.p4 = {.url = "http://127.0.0.1:9559",
                   .p4info = program.folder / "linegate.bin",
                   .pipeline = program.folder / "linegate.json",
                   .wires = {{1, 2}}};
    start_bmv2();
  }

  void TearDown() override {
    table.reset();
    stop_bmv2();
  }

  void start_bmv2() {
    bmv2_ = fork();
    if (bmv2_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("sh", "sh", "-c",
           "exec simple_switch_grpc --no-p4 -i 1@in -i 2@out -- --grpc-server-addr 127.0.0.1:9559 >/dev/null 2>&1",
           nullptr);
    _exit(1);
  }

  void stop_bmv2() {
    if (bmv2_ <= 0) return;
    kill(bmv2_, SIGKILL);
    waitpid(std::exchange(bmv2_, 0), nullptr, 0);
  }

  /// As a gate does each time it starts.
  void open() {
    table.reset();
    std::string why;
    const bool opened = eventually([&] {
      auto made = Switch::open(settings, [this](const Event& event) {
        const std::lock_guard guard{lock_};
        events_.push_back(event);
      });
      if (made) table = std::move(*made);
      if (!made) why = made.error();
      return made || GetParam() != Kind::p4;
    });
    if (!opened || !table) throw std::runtime_error{why};
  }

  Switch::Added add(const Flow& flow) {
    auto answer = std::make_shared<std::promise<Switch::Added>>();
    table->add(flow, [answer](Switch::Added added) { answer->set_value(added); });
    return answer->get_future().get();
  }

  /// Whether the frame reaches the node, unchanged. A frame of another type follows it, to mark the end of the wait.
  bool passes(const Frame& frame) {
    const std::string addresses{"\x02\0\0\0\0\x02\x02\0\0\0\0\x01", 12};
    const auto sent = addresses + frame.bytes();
    const auto marker = addresses + "\x88\xb5" + std::string(50, 'm');
    for (const auto* bytes : {&sent, &marker}) EXPECT_GT(send(client_.get(), bytes->data(), bytes->size(), 0), 0);
    bool passed = false;
    for (std::array<char, 2048> room{};;) {
      const auto size = recv(node_.get(), room.data(), room.size(), 0);
      if (size < 0) throw std::runtime_error{"the switch has cut off other traffic"};
      const std::string_view got{room.data(), static_cast<std::size_t>(size)};
      if (got == marker) return passed;
      if (!got.starts_with(addresses)) continue;
      // The kernel takes the outer VLAN tag off.
      EXPECT_EQ(got.substr(12), std::string_view{sent}.substr(frame.tags ? 16 : 12));
      passed = true;
    }
  }

  std::size_t told(Event::Kind kind, std::uint64_t flow) {
    const std::lock_guard guard{lock_};
    return std::ranges::count_if(events_, [&](const Event& event) { return event.kind == kind && event.flow == flow; });
  }

  Settings settings;
  std::unique_ptr<Switch> table;

 private:
  static Descriptor tap(const char* device) {
    Descriptor tap{socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)};
    const sockaddr_ll at{AF_PACKET, htons(ETH_P_ALL), static_cast<int>(if_nametoindex(device))};
    const timeval patience{.tv_sec = 20};
    EXPECT_EQ(bind(tap.get(), reinterpret_cast<const sockaddr*>(&at), sizeof at), 0);
    setsockopt(tap.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return tap;
  }

  Descriptor client_, node_;
  pid_t bmv2_ = 0;
  std::mutex lock_;
  std::vector<Event> events_;
};

}  // namespace linegate::switching
