#include "node/plan/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

namespace linegate::node {
namespace {

/// A profile's name rounds its memory up, and the driver keeps some: 1g.10gb has 9.5 to 9.75 GiB, and 1g.18gb 16.
Profile profile(unsigned compute, unsigned gigabytes, unsigned parts, std::vector<unsigned> starts) {
  return {fmt::format("{}g.{}gb", compute, gigabytes), compute, parts, std::move(starts), gigabytes * 950'000'000ULL};
}

/// Seven parts of compute and eight of memory. `gigabytes` names slices of one, two, four and eight of the latter.
CardModel of_seven(std::string name, std::array<unsigned, 4> gigabytes) {
  const auto [one, two, four, eight] = gigabytes;
  return {std::move(name),

          {profile(1, one, 1, {0, 1, 2, 3, 4, 5, 6}), profile(1, two, 2, {0, 2, 4, 6}), profile(2, two, 2, {0, 2, 4}),
           profile(3, four, 4, {0, 4}), profile(4, four, 4, {0}), profile(7, eight, 8, {0})}};
}

/// What one engine must at least have.
struct Floor {
  std::uint64_t bytes = 0;
  unsigned compute = 0;
};

/// Tries every way, largest engine first, and remembers the states that led nowhere.
class Search {
 public:
  Search(std::span<const Floor> floors, std::span<const CardModel* const> cards)
      : floors_(floors), cards_(cards), order_(floors.size()), taken_(cards.size()), placed_(floors.size()) {
    std::ranges::iota(order_, 0);
    std::ranges::stable_sort(order_, std::greater{},
                             [&](std::size_t i) { return std::pair{floors[i].bytes, floors[i].compute}; });
  }

  std::optional<std::vector<Placement>> run() { return place(0) ? std::optional{placed_} : std::nullopt; }

 private:
  // A full machine that has one engine too many has more arrangements than are worth trying.
  static constexpr std::size_t dead_ends_max = 2000;

  bool place(std::size_t rank) {
    if (rank == order_.size()) return true;
    std::vector<std::pair<const CardModel*, unsigned>> state;
    state.reserve(cards_.size());
    for (std::size_t card = 0; card < cards_.size(); ++card) state.emplace_back(cards_[card], taken_[card]);
    std::ranges::sort(state);
    if (dead_ends_.size() >= dead_ends_max || dead_ends_.contains({rank, state})) return false;

    const Floor& floor = floors_[order_[rank]];
    for (std::size_t card = 0; card < cards_.size(); ++card) {
      const auto& profiles = cards_[card]->profiles;
      // A larger profile than the first that will do only takes room from others.
      unsigned parts = 0;
      for (const Profile& profile : profiles) {
        if (profile.bytes < floor.bytes || profile.compute < floor.compute) continue;
        if (parts > 0 && profile.parts > parts) break;
        parts = profile.parts;
        // From the end, which the fewest profiles can use.
        for (auto start = profile.starts.rbegin(); start != profile.starts.rend(); ++start) {
          const unsigned run = ((1U << profile.parts) - 1) << *start;
          if ((taken_[card] & run) != 0) continue;
          taken_[card] |= run;
          placed_[order_[rank]] = {card, &profile, *start};
          if (place(rank + 1)) return true;
          taken_[card] &= ~run;
        }
      }
    }
    dead_ends_.emplace(rank, std::move(state));
    return false;
  }

  std::span<const Floor> floors_;
  std::span<const CardModel* const> cards_;
  std::vector<std::size_t> order_;
  std::vector<unsigned> taken_;  // A bit for each part of each card.
  std::vector<Placement> placed_;
  std::set<std::pair<std::size_t, std::vector<std::pair<const CardModel*, unsigned>>>> dead_ends_;
};

}  // namespace

const std::vector<CardModel>& card_models() {
  static const std::vector<CardModel> models{
      {"A30-24GB", {profile(1, 6, 1, {0, 1, 2, 3}), profile(2, 12, 2, {0, 2}), profile(4, 24, 4, {0})}},
      of_seven("A100-40GB", {5, 10, 20, 40}),
      of_seven("A100-80GB", {10, 20, 40, 80}),
      of_seven("H100-80GB", {10, 20, 40, 80}),
      of_seven("H100-94GB", {12, 24, 47, 94}),
      of_seven("H100-96GB", {12, 24, 48, 96}),
      of_seven("H200-141GB", {18, 35, 71, 141}),
      of_seven("B200-180GB", {23, 45, 90, 180}),
  };
  return models;
}

const CardModel* find_card_model(std::string_view name, std::uint64_t bytes) {
  for (const CardModel& model : card_models()) {
    const std::size_t dash = model.name.find('-');
    const double gibibytes = std::stod(model.name.substr(dash + 1));
    const double has = static_cast<double>(bytes) / (1 << 30);
    if (name.contains(model.name.substr(0, dash)) && has > gibibytes - 2 && has <= gibibytes) return &model;
  }
  return nullptr;
}

std::optional<std::vector<Placement>> lay_out(std::span<const std::uint64_t> needs,
                                              std::span<const CardModel* const> cards) {
  std::vector<Floor> floors;
  for (const std::uint64_t bytes : needs) floors.push_back({bytes});
  auto layout = Search{floors, cards}.run();
  std::vector<std::size_t> growing(layout ? needs.size() : 0);
  std::ranges::iota(growing, 0);
  while (!growing.empty()) {
    const auto tightest = std::ranges::min_element(
        growing, {}, [&](std::size_t i) { return (*layout)[i].profile->compute / static_cast<double>(needs[i] + 1); });
    auto wanted = floors;
    wanted[*tightest].compute = (*layout)[*tightest].profile->compute + 1;
    if (auto grown = Search{wanted, cards}.run()) {
      floors = std::move(wanted);
      layout = std::move(grown);
    } else {
      growing.erase(tightest);
    }
  }
  return layout;
}

}  // namespace linegate::node
