#pragma once

#include <cstdint>
#include <list>
#include <set>
#include <unordered_map>

namespace linegate::schedule {

class Claim;

/// Orders tenants by the tokens that they have been served, over their weights: Virtual Token Counter (Sheng et al.,
/// OSDI 2024). A request is counted as it starts, by a guess that is put right when it ends. The caller holds a lock.
class FairQueue {
 public:
  /// One tenant's part. It keeps its address.
  struct Share {
    double count = 0;
    double usual_output = 256;
    std::uint64_t arrival = 0;  // Breaks ties.
    std::list<Claim*> waiting;
  };
  using Place = std::list<Claim*>::iterator;

  /// The share of a tenant that has sent a request. Time spent with nothing waiting has banked it nothing.
  [[nodiscard]] Share& arrive(std::uint64_t tenant);
  [[nodiscard]] Place push(Share& share, Claim& claim);
  void remove(Share& share, Place place);
  /// `cost` is in tokens over weight.
  void start(Share& share, double cost);
  void correct(Share& share, double cost);

  /// The shares that have requests waiting, the least served first.
  [[nodiscard]] const auto& backlog() const noexcept { return backlog_; }
  [[nodiscard]] std::size_t waiting() const noexcept { return waiting_; }

 private:
  struct LessServed {
    bool operator()(const Share* a, const Share* b) const noexcept {
      return a->count != b->count ? a->count < b->count : a->arrival > b->arrival;
    }
  };

  double clock_ = 0;  // The highest count at which a request has started.
  std::size_t waiting_ = 0;
  std::uint64_t arrivals_ = 0;
  std::set<Share*, LessServed> backlog_;
  std::unordered_map<std::uint64_t, Share> shares_;
};

}  // namespace linegate::schedule
