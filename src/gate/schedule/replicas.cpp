#include "gate/schedule/replicas.hpp"

#include <algorithm>
#include <utility>

namespace linegate::schedule {
namespace {

// A replica with no known limit has no idle capacity to measure.
constexpr std::uint32_t background_when_unlimited = 16;
// A favourite is passed over once it has this many requests more than one and a half times the least busy.
constexpr std::uint32_t favourite_lead_max = 4;
// Recent work of this many tokens weighs as much as one running request, which evens out long prompts over time.
constexpr std::uint64_t work_of_a_slot = 1 << 18;

}  // namespace

bool Replica::has_room(Lane lane) const noexcept {
  if (lane == Lane::live) return running < slots;
  if (lane == Lane::instant) return true;
  if (lane == Lane::paced) return running < slots && running_paced < slots - slots / 2;
  if (slots == unlimited) return running_background < background_when_unlimited;
  return running == 0 || running < slots - std::max(slots / 4, 1U);
}

std::optional<std::size_t> choose(const std::vector<Replica>& replicas, const Wish& wish) noexcept {
  if (wish.pinned || replicas.size() == 1) {
    const std::size_t only = wish.pinned.value_or(0);
    return replicas[only].has_room(wish.lane) ? std::optional{only} : std::nullopt;
  }

  const auto distrust = [&](std::size_t i) {
    return 4 * replicas[i].retired + 2 * ((wish.tried & bit_of(i)) != 0) + replicas[i].health.ejected();
  };
  auto best = std::pair{8, Replica::unlimited};
  for (std::size_t i = 0; i < replicas.size(); ++i) best = std::min(best, {distrust(i), replicas[i].load()});
  const auto [least_distrust, least_load] = best;

  bool any_room = false;
  std::optional<std::size_t> chosen;
  std::pair<int, std::uint64_t> chosen_rank;
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    const Replica& replica = replicas[i];
    if (distrust(i) != least_distrust) continue;
    const bool busy = replica.load() > least_load + least_load / 2 + favourite_lead_max;
    const int favour = busy || replica.report.cache_is_full
                           ? -1
                           : 2 * ((wish.holders & bit_of(i)) != 0) + static_cast<int>(replica.report.has_adapter);
    // While nobody waits, a guess is no reason to give up a cached prefix.
    const bool room = replica.has_room(wish.lane);
    if (!room && !(favour >= 2 && replica.slots_are_a_guess && wish.lane == Lane::live)) continue;
    any_room |= room;
    if (const std::pair rank{-favour, replica.load() * work_of_a_slot + replica.work}; !chosen || rank < chosen_rank) {
      chosen = i;
      chosen_rank = rank;
    }
  }
  return any_room ? chosen : std::nullopt;
}

}  // namespace linegate::schedule
