#include "gate/switch/driver.hpp"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <bit>
#include <ctime>
#include <map>
#include <mutex>
#include <numeric>

#include "gate/switch/ebpf/hook.hpp"
#include "gate/switch/ebpf/slots.hpp"

namespace linegate::switching {
namespace {

alignas(8) constexpr unsigned char object_file[] = {
#include "switch.bpf.o.inc"
};

constexpr std::size_t slots_per_lock = 1024;
constexpr int sweeps_per_idle = 4;

std::uint32_t now_ticks() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<std::uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec) >> LG_TICK_SHIFT;
}

/// An array map, in our memory.
template <class Value>
class Mapped {
 public:
  explicit Mapped(int map) {
    bpf_map_info info{};
    std::uint32_t size = sizeof info;
    if (bpf_obj_get_info_by_fd(map, &info, &size) != 0) return;
    void* at = mmap(nullptr, info.max_entries * sizeof(Value), PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    if (at != MAP_FAILED) values = {static_cast<Value*>(at), info.max_entries};
  }
  Mapped(const Mapped&) = delete;
  ~Mapped() { munmap(values.data(), values.size_bytes()); }

  std::span<Value> values;
};

std::map<std::string, Descriptor> maps_of(const Descriptor& program) {
  std::array<std::uint32_t, 16> ids{};
  bpf_prog_info info{};
  info.nr_map_ids = ids.size();
  info.map_ids = reinterpret_cast<std::uintptr_t>(ids.data());
  std::uint32_t size = sizeof info;
  std::map<std::string, Descriptor> maps;
  if (bpf_obj_get_info_by_fd(program.get(), &info, &size) != 0) return maps;
  for (const auto id : ids) {
    Descriptor map{bpf_map_get_fd_by_id(id)};
    bpf_map_info about{};
    size = sizeof about;
    if (map && bpf_obj_get_info_by_fd(map.get(), &about, &size) == 0) maps[about.name] = std::move(map);
  }
  return maps;
}

class EbpfDriver final : public Driver {
 public:
  explicit EbpfDriver(Settings settings) : settings_(std::move(settings)) {}

  [[nodiscard]] bool immediate() const noexcept override { return true; }

  Expected<Contents> connect() override {
    std::map<std::string, Descriptor> earlier;
    for (const auto& name : settings_.interfaces) {
      auto hook = Hook::claim(name);
      if (!hook) return unexpected(hook.error());
      if (earlier.empty()) earlier = maps_of(hook->program());
      hooks_.push_back(std::move(*hook));
    }
    const auto program = load(earlier);
    if (!program) return unexpected(program.error());
    Contents contents{.entries = take_over(earlier), .guards = guards()};
    for (const auto& hook : hooks_) {
      if (auto attached = hook.attach(settings_.kind, *program); !attached) return unexpected(attached.error());
    }
    return contents;
  }

  void write(std::span<Change> changes) override {
    for (auto& change : changes) {
      change.refusal = std::visit([&](const auto& what) { return apply(what, change.erase); }, change.what);
    }
  }

  std::vector<Counters> counters(std::span<const protocol::Place> places) override {
    std::vector<Counters> all;
    for (const auto& place : places) {
      const lg_slot* slot = slots_.find(place);
      all.push_back(slot ? Counters{slot->packets, slot->bytes} : Counters{});
    }
    return all;
  }

  Totals totals() override {
    const auto total = [&](std::uint32_t verdict) {
      std::vector<std::uint64_t> each(libbpf_num_possible_cpus());
      bpf_map_lookup_elem(map("lg1_totals"), &verdict, each.data());
      return std::reduce(each.begin(), each.end());
    };
    return {total(LG_PASSED), total(LG_NOT_ADMITTED), total(LG_WRONG_FLAGS), total(LG_OVER_VOLUME),
            total(LG_OVER_RATE)};
  }

  Expected<std::vector<Report>> poll(Duration patience) override {
    std::array<pollfd, 2> watched{{{ring_buffer__epoll_fd(ring_.get()), POLLIN}, {doorbell_.get(), POLLIN}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(patience / 1ms));
    eventfd_t rings = 0;
    eventfd_read(doorbell_.get(), &rings);
    ring_buffer__consume(ring_.get());
    sweep();
    return std::exchange(reports_, {});
  }

  void wake() noexcept override { eventfd_write(doorbell_.get(), 1); }

 private:
  [[nodiscard]] int map(const char* name) const { return bpf_object__find_map_fd_by_name(object_.get(), name); }
  [[nodiscard]] std::int32_t idle_ticks() const noexcept {
    return static_cast<std::int32_t>(settings_.idle.count() >> LG_TICK_SHIFT);
  }

  Expected<int> load(std::map<std::string, Descriptor>& earlier) {
    object_.reset(bpf_object__open_mem(object_file, sizeof object_file, nullptr));
    if (!object_) return system_failure("switch", "cannot read the eBPF program");
    const auto find = [&](const char* name) { return bpf_object__find_map_by_name(object_.get(), name); };
    const std::uint32_t slots = Slots::needed_for(settings_.flows);
    const lg_settings constants{.slot_mask = slots - 1, .idle_ticks = idle_ticks()};
    bpf_map__set_initial_value(find(".rodata"), &constants, sizeof constants);
    for (const char* name : {"lg1_slots", "lg1_flows"}) bpf_map__set_max_entries(find(name), slots);
    for (const char* name : {"lg1_guards", "lg1_meters", "lg1_totals", "lg1_reports"}) {
      if (earlier[name]) bpf_map__reuse_fd(find(name), earlier[name].get());
    }
    bpf_program* xdp = bpf_object__find_program_by_name(object_.get(), "linegate_xdp");
    bpf_program* tc = bpf_object__find_program_by_name(object_.get(), "linegate_tc");
    bpf_program__set_autoload(settings_.kind == Kind::xdp ? tc : xdp, false);
    if (bpf_object__load(object_.get()) != 0) {
      return system_failure("switch", "cannot load the eBPF program, which needs root and Linux 5.18");
    }

    const int program = bpf_program__fd(settings_.kind == Kind::xdp ? xdp : tc);
    slot_memory_.emplace(map("lg1_slots"));
    flow_memory_.emplace(map("lg1_flows"));
    ring_.reset(ring_buffer__new(map("lg1_reports"), on_report, this, nullptr));
    if (slot_memory_->values.empty() || flow_memory_->values.empty() || !ring_ ||
        bpf_prog_bind_map(program, map("lg1_flows"), nullptr) != 0) {
      return system_failure("switch", "cannot map the flow table");
    }
    slots_ = Slots{slot_memory_->values, flow_memory_->values};
    return program;
  }

  /// Copies the entries, since the table may have another size now.
  std::vector<Entry> take_over(std::map<std::string, Descriptor>& earlier) {
    const Mapped<lg_slot> slots{earlier["lg1_slots"].get()};
    const Mapped<std::uint64_t> flows{earlier["lg1_flows"].get()};
    std::vector<Entry> entries;
    if (slots.values.size() != flows.values.size()) return entries;
    Slots{slots.values, flows.values}.visit(0, slots.values.size(), [&](const lg_slot& slot, std::uint64_t flow) {
      if (slots_.insert(slot, flow)) entries.push_back(entry_of(slot, flow));
    });
    return entries;
  }

  [[nodiscard]] std::vector<Guard> guards() const {
    std::vector<Guard> all;
    lg_guard key{};
    while (bpf_map_get_next_key(map("lg1_guards"), all.empty() ? nullptr : &key, &key) == 0) {
      all.push_back({std::bit_cast<protocol::Ip>(key.address), key.prefix != 0,
                     static_cast<Guard::Traffic>(key.traffic - LG_TCP), ntohs(key.port),
                     static_cast<std::uint8_t>(key.bits - LG_GUARD_BITS_BEFORE_PORT)});
    }
    return all;
  }

  std::optional<Refusal> apply(const Entry& entry, bool erase) {
    const std::lock_guard guard{slots_lock_};
    if (erase) slots_.erase(entry.place);
    if (erase || slots_.insert(slot_of(entry, now_ticks()), entry.flow)) return std::nullopt;
    return Refusal::full;
  }

  [[nodiscard]] std::optional<Refusal> apply(const Guard& guard, bool erase) const {
    lg_guard key{.bits = std::uint32_t{LG_GUARD_BITS_BEFORE_PORT} + guard.port_bits,
                 .prefix = guard.prefix,
                 .traffic = static_cast<std::uint8_t>(LG_TCP + static_cast<int>(guard.traffic)),
                 .port = htons(guard.port)};
    std::ranges::copy(guard.address.bytes, key.address);
    const std::uint8_t present = 1;
    const int guards = map("lg1_guards");
    const int error = erase ? bpf_map_delete_elem(guards, &key) : bpf_map_update_elem(guards, &key, &present, BPF_ANY);
    return error ? std::optional{Refusal::failed} : std::nullopt;
  }

  [[nodiscard]] std::optional<Refusal> apply(const Meter& meter, bool) const {
    const std::uint32_t index = meter.index;
    const double ns_per_byte = 1e9 / static_cast<double>(meter.bytes_per_second);
    const lg_meter value{.ns_per_mebibyte = static_cast<std::uint64_t>(ns_per_byte * (1 << 20)),
                         .burst_ns = static_cast<std::uint64_t>(ns_per_byte * static_cast<double>(meter.burst_bytes))};
    const int error = bpf_map_update_elem(map("lg1_meters"), &index, &value, BPF_ANY);
    return error ? std::optional{Refusal::failed} : std::nullopt;
  }

  static int on_report(void* self, void* data, std::size_t) {
    const auto& report = *static_cast<const lg_report*>(data);
    static_cast<EbpfDriver*>(self)->reports_.push_back(
        {static_cast<Event::Kind>(report.news), place_of(report.address, report.target)});
    return 0;
  }

  /// Looks for idle entries in the share of the table that is due.
  void sweep() {
    const std::uint32_t now = now_ticks();
    std::size_t due = std::min(slots_.size() * sweeps_per_idle * (now - swept_at_) / idle_ticks(), slots_.size());
    if (due < slots_per_lock) return;
    swept_at_ = now;
    for (; due >= slots_per_lock; due -= slots_per_lock, swept_to_ += slots_per_lock) {
      const std::lock_guard guard{slots_lock_};
      slots_.visit(swept_to_, slots_per_lock, [&](const lg_slot& slot, std::uint64_t) {
        if (static_cast<std::int32_t>(now - slot.seen) <= idle_ticks()) return;
        reports_.push_back({Event::Kind::idle, place_of(slot.address, slot.target)});
      });
    }
  }

  const Settings settings_;
  const Descriptor doorbell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::vector<Hook> hooks_;
  std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_{nullptr, bpf_object__close};
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_{nullptr, ring_buffer__free};
  std::optional<Mapped<lg_slot>> slot_memory_;
  std::optional<Mapped<std::uint64_t>> flow_memory_;
  std::mutex slots_lock_;  // Between `write` and the sweep.
  Slots slots_;
  std::vector<Report> reports_;
  std::uint32_t swept_at_ = now_ticks();
  std::size_t swept_to_ = 0;
};

/// libbpf prints what we expect too, such as a filter that is not there. Only the verifier's reasons are wanted.
void quieten_libbpf() {
  libbpf_set_print([](libbpf_print_level level, const char* format, va_list arguments) {
    const bool wanted = level == LIBBPF_WARN && std::string_view{format}.contains("PROG LOAD LOG");
    return wanted ? std::vfprintf(stderr, format, arguments) : 0;
  });
}

}  // namespace

Expected<std::unique_ptr<Driver>> ebpf_driver(const Settings& settings) {
  quieten_libbpf();
  return std::make_unique<EbpfDriver>(settings);
}

Expected<void> detach_ebpf(const Settings& settings) {
  quieten_libbpf();
  if (geteuid() != 0) return failure("switch: detaching the eBPF program needs root");
  for (const auto& name : settings.interfaces) {
    const auto hook = Hook::claim(name);
    if (!hook) return unexpected(hook.error());
    hook->detach(Kind::xdp);
    hook->detach(Kind::tc);
  }
  return {};
}

}  // namespace linegate::switching
