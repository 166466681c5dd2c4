#include "gate/request/worker.hpp"

#include <sys/random.h>

#include <bit>

#include "common/base/invariant.hpp"
#include "gate/telemetry/telemetry.hpp"

namespace linegate::request {

Worker::Worker(loop::Loop& its_loop, Shared& all_share, std::shared_ptr<const Snapshot> first)
    : loop(its_loop),
      shared(all_share),
      snapshot(std::move(first)),
      client(its_loop),
      recorder(shared.telemetry->add_recorder()) {
  INVARIANT(getrandom(&id_state_, sizeof id_state_, 0) == sizeof id_state_);
  shared.workers.push_back(this);
}

ledger::RequestId Worker::next_id() noexcept {
  // A counter would tell one tenant how much the others send.
  ++id_state_.low;
  const auto digest = seal::sha256({reinterpret_cast<const char*>(&id_state_), sizeof id_state_});
  return std::bit_cast<std::array<ledger::RequestId, 2>>(digest)[0];
}

}  // namespace linegate::request
