#include "gate/switch/ebpf/slots.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

namespace linegate::switching {
namespace {

static_assert(sizeof(lg_slot) == 64 && sizeof(lg_meter) == 64, "each is one cache line");
static_assert(LG_DSCP_LINE_B == protocol::dscp_line_b && LG_DSCP_LINE_C == protocol::dscp_line_c);
static_assert(LG_METERS_MAX == meters_max);

constexpr int traffic_shift = 24;

lg_slot key_of(const protocol::Place& place) noexcept {
  lg_slot slot{};
  std::memcpy(slot.address, place.address.bytes.data(), sizeof slot.address);
  slot.target = place.queue_pair ? LG_ROCE << traffic_shift | place.queue_pair : LG_TCP << traffic_shift | place.port;
  return slot;
}

std::size_t home_of(const lg_slot& slot) noexcept { return lg_home_of(slot.address[0], slot.address[1], slot.target); }

void publish(lg_slot& slot, std::uint32_t target) noexcept { std::atomic_ref{slot.target}.store(target); }

}  // namespace

std::uint32_t Slots::needed_for(std::uint32_t flows) noexcept { return std::bit_ceil(std::max(flows * 4, 4096U)); }

bool Slots::insert(const lg_slot& slot, std::uint64_t flow) noexcept {
  for (std::size_t probe = 0, home = home_of(slot); probe < LG_PROBES_MAX; ++probe) {
    lg_slot& free = at(home + probe);
    if (is_used(free)) continue;
    lg_slot hidden = slot;
    hidden.target = free.target;
    free = hidden;
    flows_[&free - slots_.data()] = flow;
    publish(free, slot.target);
    return true;
  }
  return false;
}

void Slots::erase(const protocol::Place& place) noexcept {
  lg_slot* slot = find(place);
  if (!slot) return;
  publish(*slot, LG_VACATED);
  // No search goes on past an unused slot, so the vacated ones just before it need not lead on either.
  std::size_t index = slot - slots_.data();
  if (at(index + 1).target != LG_NEVER_USED) return;
  for (; at(index).target == LG_VACATED; --index) publish(at(index), LG_NEVER_USED);
}

lg_slot* Slots::find(const protocol::Place& place) const noexcept {
  const lg_slot key = key_of(place);
  for (std::size_t probe = 0, home = home_of(key); probe < LG_PROBES_MAX; ++probe) {
    lg_slot& slot = at(home + probe);
    if (slot.target == LG_NEVER_USED) break;
    if (slot.target == key.target && std::ranges::equal(slot.address, key.address)) return &slot;
  }
  return nullptr;
}

lg_slot slot_of(const Entry& entry, std::uint32_t now_ticks) noexcept {
  lg_slot slot = key_of(entry.place);
  if (entry.source) std::memcpy(slot.source, entry.source->bytes.data(), sizeof slot.source);
  slot.payload_left = static_cast<std::int64_t>(entry.payload_max);
  slot.seen = now_ticks;
  slot.meter = entry.meter;
  slot.dscp = entry.dscp.value_or(LG_ANY_DSCP);
  return slot;
}

Entry entry_of(const lg_slot& slot, std::uint64_t flow) noexcept {
  Entry entry{.flow = flow, .place = place_of(slot.address, slot.target), .meter = slot.meter};
  if (slot.source[0] != 0 || slot.source[1] != 0) entry.source = std::bit_cast<protocol::Ip>(slot.source);
  if (slot.dscp != LG_ANY_DSCP) entry.dscp = slot.dscp;
  entry.payload_max = std::max<std::int64_t>(slot.payload_left, 0);
  return entry;
}

protocol::Place place_of(const __u64 (&address)[2], std::uint32_t target) noexcept {
  const auto ip = std::bit_cast<protocol::Ip>(address);
  const std::uint32_t number = target & ((1U << traffic_shift) - 1);
  if (target >> traffic_shift == LG_ROCE) return {.address = ip, .queue_pair = number};
  return {.address = ip, .port = static_cast<std::uint16_t>(number)};
}

}  // namespace linegate::switching
