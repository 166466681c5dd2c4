#pragma once

#include <memory>

#include "guard/bus/watchdog.hpp"

namespace linegate::bus {

/// Where a configuration's messages come from, and the PTP time that they are stamped in.
class Buses {
 public:
  /// Opens the sockets, or reads the files, whose first message then arrives at the first poll.
  /// `config` must outlive it.
  [[nodiscard]] static Expected<std::unique_ptr<Buses>> open(const Config& config);
  virtual ~Buses() = default;

  /// Hands the watchdog what has arrived, and returns the PTP time of `now`. It never waits or allocates.
  virtual Duration poll(Instant now, Watchdog& watchdog) noexcept = 0;
  /// Sends a CAN frame, as CAN FD if it has over 8 bytes. Any thread may call it.
  [[nodiscard]] virtual bool send(std::size_t source, std::uint32_t id, Bytes payload) noexcept = 0;
  /// When the files' next message is due, if there is one.
  [[nodiscard]] virtual std::optional<Instant> next_due() const noexcept { return std::nullopt; }
};

[[nodiscard]] Expected<std::unique_ptr<Buses>> open_sockets(const Config& config);

/// The index of the message that a source knows by `id`, or -1.
[[nodiscard]] int message_of(const Config& config, std::size_t source, std::uint32_t id) noexcept;

}  // namespace linegate::bus
