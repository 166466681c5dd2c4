#include "gate/schedule/fair_queue.hpp"

#include <algorithm>

namespace linegate::schedule {

FairQueue::Share& FairQueue::arrive(std::uint64_t tenant) {
  Share& share = shares_[tenant];
  if (share.waiting.empty()) {
    share.count = std::max(share.count, backlog_.empty() ? clock_ : std::min(clock_, (*backlog_.begin())->count));
  }
  return share;
}

FairQueue::Place FairQueue::push(Share& share, Claim& claim) {
  if (share.waiting.empty()) {
    share.arrival = ++arrivals_;
    backlog_.insert(&share);
  }
  ++waiting_;
  return share.waiting.insert(share.waiting.end(), &claim);
}

void FairQueue::remove(Share& share, Place place) {
  --waiting_;
  share.waiting.erase(place);
  if (share.waiting.empty()) backlog_.erase(&share);
}

void FairQueue::start(Share& share, double cost) {
  clock_ = std::max(clock_, share.count);
  correct(share, cost);
}

void FairQueue::correct(Share& share, double cost) {
  auto node = share.waiting.empty() ? decltype(backlog_)::node_type{} : backlog_.extract(&share);
  share.count += cost;
  if (node) backlog_.insert(std::move(node));
}

}  // namespace linegate::schedule
