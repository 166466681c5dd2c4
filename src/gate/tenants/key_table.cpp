#include "gate/tenants/key_table.hpp"

#include <cstring>

namespace linegate::tenants {

KeyTable::KeyTable() { current_ = tables_.emplace_back(std::make_unique<Slots>(16)).get(); }

/// The key's slot. When it has none: null, or with `claim` a new one that has no agent yet.
KeyTable::Slot* KeyTable::probe(Slots& slots, const seal::Digest& sha256, bool claim) noexcept {
  std::size_t index = 0;
  std::memcpy(&index, sha256.data(), sizeof index);
  for (;; ++index) {
    Slot& slot = slots[index & (slots.size() - 1)];
    if (!slot.used.load(std::memory_order_acquire)) {
      if (!claim) return nullptr;
      slot.sha256 = sha256;
      slot.used.store(true, std::memory_order_release);
    }
    // The time that this takes tells a caller about a hash at most, and nothing about a key.
    if (slot.sha256 == sha256) return &slot;
  }
}

Agent* KeyTable::find(const seal::Digest& sha256, WallTime now) const noexcept {
  const Slot* slot = probe(*current_.load(std::memory_order_acquire), sha256, false);
  if (!slot) return nullptr;
  Agent* agent = slot->agent.load(std::memory_order_acquire);
  return now < slot->expires.load(std::memory_order_relaxed) ? agent : nullptr;
}

void KeyTable::set(const seal::Digest& sha256, Agent* agent, WallTime expires) {
  const auto fill = [](Slot* slot, Agent* owner, WallTime until) {
    slot->expires.store(until, std::memory_order_relaxed);
    slot->agent.store(owner, std::memory_order_release);
  };
  if (!probe(*current_, sha256, false) && ++used_ * 2 > current_.load()->size()) {
    Slots& larger = *tables_.emplace_back(std::make_unique<Slots>(current_.load()->size() * 2));
    for (const Slot& slot : *current_) {
      if (slot.used) fill(probe(larger, slot.sha256, true), slot.agent, slot.expires);
    }
    current_ = &larger;
  }
  fill(probe(*current_, sha256, true), agent, expires);
}

}  // namespace linegate::tenants
