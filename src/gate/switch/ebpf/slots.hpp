#pragma once

#include <cstdint>
#include <span>

#include "gate/switch/driver.hpp"
#include "gate/switch/ebpf/maps.h"

namespace linegate::switching {

/// The writer's side of the table that the eBPF program reads. No entry ever moves, so the program needs no lock.
class Slots {
 public:
  /// How many slots keep searches short with `flows` entries.
  [[nodiscard]] static std::uint32_t needed_for(std::uint32_t flows) noexcept;

  Slots() = default;
  /// Both have the same size, a power of two.
  Slots(std::span<lg_slot> slots, std::span<std::uint64_t> flows) noexcept : slots_(slots), flows_(flows) {}

  /// False if there is no room within the program's reach. The place must have no entry.
  [[nodiscard]] bool insert(const lg_slot& slot, std::uint64_t flow) noexcept;
  void erase(const protocol::Place& place) noexcept;
  [[nodiscard]] lg_slot* find(const protocol::Place& place) const noexcept;

  /// Calls `visit(slot, flow)` for each entry among `count` slots from `first`, wrapping round.
  template <class Visit>
  void visit(std::size_t first, std::size_t count, Visit visit) const {
    for (std::size_t step = 0; step < count; ++step) {
      const std::size_t index = (first + step) & (size() - 1);
      if (is_used(slots_[index])) visit(slots_[index], flows_[index]);
    }
  }
  [[nodiscard]] std::size_t size() const noexcept { return slots_.size(); }

 private:
  [[nodiscard]] static bool is_used(const lg_slot& slot) noexcept {
    return slot.target != LG_NEVER_USED && slot.target != LG_VACATED;
  }
  [[nodiscard]] lg_slot& at(std::size_t index) const noexcept { return slots_[index & (size() - 1)]; }

  std::span<lg_slot> slots_;
  std::span<std::uint64_t> flows_;
};

[[nodiscard]] lg_slot slot_of(const Entry& entry, std::uint32_t now_ticks) noexcept;
[[nodiscard]] Entry entry_of(const lg_slot& slot, std::uint64_t flow) noexcept;
[[nodiscard]] protocol::Place place_of(const __u64 (&address)[2], std::uint32_t target) noexcept;

}  // namespace linegate::switching
