#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "common/base/time.hpp"
#include "common/seal/seal.hpp"

namespace linegate::tenants {

class Agent;

/// Agents by the hash of a key. Any thread may `find`, with no lock and no write, while one thread calls `set`.
class KeyTable {
 public:
  KeyTable();

  [[nodiscard]] Agent* find(const seal::Digest& sha256, WallTime now) const noexcept;
  /// A null `agent` ends the key.
  void set(const seal::Digest& sha256, Agent* agent, WallTime expires);

 private:
  struct alignas(64) Slot {
    seal::Digest sha256{};
    std::atomic<bool> used;
    std::atomic<Agent*> agent;
    std::atomic<WallTime> expires;
  };
  using Slots = std::vector<Slot>;

  [[nodiscard]] static Slot* probe(Slots& slots, const seal::Digest& sha256, bool claim) noexcept;

  std::atomic<Slots*> current_;
  // A reader may still be in an outgrown table. Together they are smaller than the current one.
  std::vector<std::unique_ptr<Slots>> tables_;
  std::size_t used_ = 0;
};

}  // namespace linegate::tenants
