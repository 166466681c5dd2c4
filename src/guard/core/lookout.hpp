#pragma once

// Keeps an arm's links away from obstacles, from each other and from other arms. A step is allowed only if the stop
// that could follow it stays clear, so to brake is always safe. Units are those of one period.

#include <memory>

#include "guard/core/backstop.hpp"
#include "guard/core/rails.hpp"

namespace linegate::guard {

/// Looks out for one arm. It keeps nothing that a later step's result depends on.
class Lookout {
 public:
  /// Who asks for a step. A command must keep the whole margin, and the guard, which aims for the same, half of it.
  enum class Asker : std::uint8_t { command, guard };

  struct Intrusion {
    double depth;  // Negative when there is none.
    Cause cause;
  };

  virtual ~Lookout() = default;

  /// Whether the arm must keep each stop that was found clear, and fall back on it. Otherwise any stop will do.
  [[nodiscard]] virtual bool needs_kept_stops() const noexcept = 0;
  /// Says that the arm could stop from `motion`. `kept` is how, and is given just if that is needed.
  virtual void announce(const Motion& motion, const Backstop::Memory* kept) noexcept = 0;
  /// Begins a step from the motion last announced, once every arm has announced its own.
  virtual void survey() noexcept = 0;

  /// How far the stop after the acceleration `next` comes too near. What is too near already may stay so.
  [[nodiscard]] virtual Intrusion intrusion(const Joints& next, Asker asker) noexcept = 0;
  /// For the few things that are nearest.
  [[nodiscard]] virtual std::span<const Rail> rails() noexcept = 0;
  /// The same, or none if it is plain that none holds the arm.
  [[nodiscard]] virtual std::span<const Rail> holding_rails() noexcept = 0;
};

/// One for each group, which is null unless it is an arm with link checks. They borrow `config`.
[[nodiscard]] std::vector<std::unique_ptr<Lookout>> make_lookouts(const Config& config);

}  // namespace linegate::guard
