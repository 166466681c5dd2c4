#pragma once

#include <filesystem>

#include "common/base/descriptor.hpp"

/// The Unix sockets in a guard's folder. A ring has no name of its own: its memory is handed out through one of these,
/// sealed so that no client can shrink it. On failure a descriptor is empty and `errno` says why.
namespace linegate::ring {

/// Replaces a socket that is already there. Accepting never waits.
[[nodiscard]] Descriptor open_door(const std::filesystem::path& path);
/// A read from the connection gives up after five seconds.
[[nodiscard]] Descriptor knock(const std::filesystem::path& path);

void hand_over(const Descriptor& connection, const Descriptor& memory) noexcept;
[[nodiscard]] Descriptor take_over(const Descriptor& connection) noexcept;

}  // namespace linegate::ring
