#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"

namespace linegate::record {

/// The recorder's memory: a ring of segments, in a mapped file if it is to outlive the process.
/// The control thread appends and marks incidents, and never waits; one other thread takes the incidents.
/// An incident's segments are frozen from the instant that it opens until it has been taken.
class Tape {
 public:
  struct Shape {
    std::uint64_t segment_bytes = 0;
    std::uint64_t segments = 0;
    std::uint64_t segments_before = 0;  // How many an incident keeps, before the one that it falls in.
  };

  /// `label` is kept for whoever finds the tape. With no `file` the tape lives only as long as this object.
  [[nodiscard]] static Expected<Tape> create(const Shape& shape, std::string_view label,
                                             const std::filesystem::path& file);
  /// Opens what a killed process left. An incident is closed at its last entry, and opened there if none was open.
  [[nodiscard]] static Expected<Tape> recover(const std::filesystem::path& file);

  Tape(Tape&& other) noexcept;
  ~Tape();

  // For the control thread.

  /// False when the ring is full of incidents that have not been taken.
  [[nodiscard]] bool begin_segment() noexcept;
  /// Where the next entry goes, or null if the segment has no room for it.
  [[nodiscard]] std::byte* room(std::size_t bytes) noexcept { return bytes <= free_ ? next_ : nullptr; }
  void commit(std::size_t bytes) noexcept;
  /// False when too many wait to be taken. `cycle` is handed back with the entries.
  [[nodiscard]] bool open_incident(std::uint64_t cycle) noexcept;
  void close_incident() noexcept;

  // For the other thread.

  static constexpr std::uint64_t killed = UINT64_MAX;
  struct Incident {
    std::uint64_t cycle = 0;  // Or `killed`.
    std::string entries;
  };
  /// Whether an incident is closed and has not been released.
  [[nodiscard]] bool waiting() const noexcept;
  [[nodiscard]] std::optional<Incident> oldest() const;
  void release_oldest() noexcept;

  [[nodiscard]] std::string_view label() const noexcept;
  /// Scrubs the memory, and returns it for inspection. Nothing else may be called afterwards.
  std::span<const std::byte> erase() noexcept;

 private:
  struct Head;
  struct Segment;
  explicit Tape(std::span<std::byte> memory) noexcept : memory_(memory) {}
  [[nodiscard]] Head& head() const noexcept;
  [[nodiscard]] Segment& segment(std::uint64_t number) const noexcept;

  std::span<std::byte> memory_;
  Segment* current_ = nullptr;
  std::byte* next_ = nullptr;
  std::size_t free_ = 0;
};

}  // namespace linegate::record
