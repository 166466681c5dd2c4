#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gate/schedule/health.hpp"
#include "gate/schedule/prefix.hpp"
#include "gate/schedule/window.hpp"

namespace linegate::schedule {

/// Which of a replica's slots a request may take.
enum class Lane : std::uint8_t {
  live,        // Any.
  instant,     // It needs none, so it never waits.
  paced,       // Its reply is slowed on purpose, so all such together get half of them.
  background,  // Only while no live request wants it, and a quarter of them stay free.
};

/// One replica, as the configuration gives it.
struct Listing {
  std::string name;                     // The same after a reload.
  std::shared_ptr<const void> address;  // The caller's own. It is handed back with each slot.
};

/// One replica and what is known of it.
struct Replica {
  static constexpr std::uint32_t unlimited = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t running = 0;
  std::uint32_t running_paced = 0;
  std::uint32_t running_background = 0;
  std::uint32_t slots = unlimited;
  Window::Traffic traffic;
  std::uint64_t work = 0;  // Recent tokens.
  bool slots_are_a_guess = false;
  bool retired = false;  // No longer configured. It ends what it has.
  Health health;
  Listing listing;

  std::optional<std::uint32_t> engine_slots;  // Where the engine states them.
  std::optional<Window> window;               // Where it reports its queue.
  Report report;
  std::uint32_t others = 0;  // Requests at the engine that did not come through this backend.

  [[nodiscard]] bool has_room(Lane lane) const noexcept;
  [[nodiscard]] std::uint32_t load() const noexcept { return running + others; }
};

/// What bears on one request's choice of replica.
struct Wish {
  Lane lane = Lane::live;
  std::optional<std::size_t> pinned;
  ReplicaSet tried = 0;
  ReplicaSet holders = 0;  // Of its prefix.
};

/// The replica to use now, or nothing if the request must wait. An ejected one is used only when no other is left.
[[nodiscard]] std::optional<std::size_t> choose(const std::vector<Replica>& replicas, const Wish& wish) noexcept;

}  // namespace linegate::schedule
