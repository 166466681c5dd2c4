#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linegate::node {

/// One size of MIG slice. A card's memory is a row of equal parts, and a slice takes a run of them.
struct Profile {
  std::string name;
  unsigned compute = 0;
  unsigned parts = 0;
  std::vector<unsigned> starts;  // Where that run may begin.
  std::uint64_t bytes = 0;       // What a program can count on.
};

struct CardModel {
  std::string name;
  std::vector<Profile> profiles;  // From the smallest. The last is the whole card.
};

/// The cards with MIG that a layout can be made for.
[[nodiscard]] const std::vector<CardModel>& card_models();
/// By the name and the memory that the driver gives. Null if it is none of those.
[[nodiscard]] const CardModel* find_card_model(std::string_view name, std::uint64_t bytes);

struct Placement {
  std::size_t card = 0;
  const Profile* profile = nullptr;
  unsigned start = 0;
};

/// A slice of its own for each need, in bytes, or nothing if they do not all fit. Each gets the smallest that holds
/// it, and then what is left over goes to those with the least to spare.
[[nodiscard]] std::optional<std::vector<Placement>> lay_out(std::span<const std::uint64_t> needs,
                                                            std::span<const CardModel* const> cards);

}  // namespace linegate::node
