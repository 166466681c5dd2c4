#include "gate/switch/ebpf/hook.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace linegate::switching {
namespace {

constexpr std::uint32_t filter_handle = 0x4c47;  // "LG"
constexpr std::uint32_t filter_priority = 1;

bpf_tc_hook ingress_of(int index) {
  return {.sz = sizeof(bpf_tc_hook), .ifindex = index, .attach_point = BPF_TC_INGRESS};
}

bpf_tc_opts our_filter() { return {.sz = sizeof(bpf_tc_opts), .handle = filter_handle, .priority = filter_priority}; }

bpf_xdp_attach_opts in_place_of(const Descriptor& program) {
  return {.sz = sizeof(bpf_xdp_attach_opts), .old_prog_fd = program.get()};
}

}  // namespace

Expected<Hook> Hook::find(const std::string& interface) {
  const int index = static_cast<int>(if_nametoindex(interface.c_str()));
  if (index == 0) return failure("switch.interfaces: there is no network device called \"{}\"", interface);
  return Hook{interface, index};
}

Expected<Hook> Hook::claim(const std::string& interface) {
  auto hook = find(interface);
  if (!hook) return hook;
  // An abstract name belongs to the network namespace, as the device does, and is freed however the process ends.
  hook->lock_ = Descriptor{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format_to(&name.sun_path[1], "linegate-switch-{}", hook->index_);
  if (bind(hook->lock_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    return failure("switch.interfaces: {} is named twice, or another gate is driving it", interface);
  }
  return hook;
}

Descriptor Hook::program_at(Kind kind) const {
  std::uint32_t id = 0;
  const auto hook = ingress_of(index_);
  auto filter = our_filter();
  if (kind == Kind::xdp) bpf_xdp_query_id(index_, 0, &id);
  if (kind == Kind::tc && bpf_tc_query(&hook, &filter) == 0) id = filter.prog_id;
  Descriptor program{bpf_prog_get_fd_by_id(id)};
  bpf_prog_info info{};
  std::uint32_t size = sizeof info;
  if (!program || bpf_obj_get_info_by_fd(program.get(), &info, &size) != 0) return Descriptor{};
  return std::string_view{info.name}.starts_with("linegate_") ? std::move(program) : Descriptor{};
}

Descriptor Hook::program() const {
  auto program = program_at(Kind::xdp);
  return program ? std::move(program) : program_at(Kind::tc);
}

Expected<void> Hook::attach(Kind kind, int program) const {
  const auto earlier = program_at(kind);
  if (kind == Kind::xdp) {
    const auto options = in_place_of(earlier);
    if (bpf_xdp_attach(index_, program, earlier ? 0 : XDP_FLAGS_UPDATE_IF_NOEXIST, earlier ? &options : nullptr) != 0) {
      if (errno == EBUSY || errno == EEXIST) return failure("{}: has another XDP program; use driver: tc", name_);
      return system_failure(name_, "cannot attach the XDP program");
    }
  } else {
    auto hook = ingress_of(index_);
    auto filter = our_filter();
    filter.prog_fd = program;
    filter.flags = earlier ? BPF_TC_F_REPLACE : 0;
    if ((bpf_tc_hook_create(&hook) != 0 && errno != EEXIST) || bpf_tc_attach(&hook, &filter) != 0) {
      return system_failure(name_, "cannot attach the tc program at priority 1");
    }
  }
  detach(kind == Kind::xdp ? Kind::tc : Kind::xdp);
  return {};
}

void Hook::detach(Kind kind) const {
  const auto program = program_at(kind);
  if (!program) return;
  const auto options = in_place_of(program);
  const auto hook = ingress_of(index_);
  const auto filter = our_filter();
  if (kind == Kind::xdp) bpf_xdp_attach(index_, -1, 0, &options);
  if (kind == Kind::tc) bpf_tc_detach(&hook, &filter);
}

}  // namespace linegate::switching
