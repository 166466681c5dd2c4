#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "gate/switch/switch.hpp"

namespace linegate::switching {

constexpr std::uint32_t meters_max = 4096;

/// One admitted flow, as a device holds it.
struct Entry {
  std::uint64_t flow = 0;
  protocol::Place place;
  std::optional<protocol::Ip> source;
  std::optional<std::uint8_t> dscp;
  std::uint16_t meter = 0;  // 0 is never limited.
  std::uint64_t payload_max = 0;
};

/// Packets that are dropped unless an entry admits them.
struct Guard {
  enum class Traffic : std::uint8_t {
    tcp,         // To the ports that begin with the first `port_bits` of `port`.
    roce,        // With a line's DSCP.
    unreadable,  // With headers that hide the port.
  };
  protocol::Ip address;
  bool prefix = false;
  Traffic traffic = Traffic::tcp;
  std::uint16_t port = 0;
  std::uint8_t port_bits = 0;
  auto operator<=>(const Guard&) const = default;
};

struct Meter {
  std::uint16_t index = 0;
  std::uint64_t bytes_per_second = 0;
  std::uint64_t burst_bytes = 0;
};

struct Change {
  std::variant<Entry, Guard, Meter> what;
  bool erase = false;
  /// Left by the driver.
  std::optional<Refusal> refusal;
};

/// What a device has seen. `closed` is a FIN or a reset. The device removes nothing itself.
struct Report {
  Event::Kind kind = Event::Kind::sample;
  protocol::Place place;
};

struct Contents {
  std::vector<Entry> entries;
  std::vector<Guard> guards;
};

/// One kind of device. `poll` may run beside any one other call; the rest are called one at a time.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Whether every call but `connect` and `poll` is over in microseconds.
  [[nodiscard]] virtual bool immediate() const noexcept = 0;
  /// Takes charge of the device, at first and after a failed `poll`, and says what it holds.
  [[nodiscard]] virtual Expected<Contents> connect() = 0;
  /// Makes the changes in order.
  virtual void write(std::span<Change> changes) = 0;
  /// One for each place; zeros where there is no entry.
  [[nodiscard]] virtual std::vector<Counters> counters(std::span<const protocol::Place> places) = 0;
  [[nodiscard]] virtual Totals totals() = 0;
  /// Waits for reports, for at most `patience` or until `wake`.
  [[nodiscard]] virtual Expected<std::vector<Report>> poll(Duration patience) = 0;
  /// Any thread may call this, at any time.
  virtual void wake() noexcept = 0;
};

[[nodiscard]] Expected<std::unique_ptr<Driver>> ebpf_driver(const Settings& settings);
[[nodiscard]] Expected<void> detach_ebpf(const Settings& settings);
[[nodiscard]] Expected<std::unique_ptr<Driver>> p4_driver(const Settings& settings);

/// Blocks.
[[nodiscard]] Expected<std::unique_ptr<Switch>> open_table(const Settings& settings, std::unique_ptr<Driver> driver,
                                                           std::function<void(const Event&)> on_event);

}  // namespace linegate::switching
