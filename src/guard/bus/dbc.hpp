#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string_view>

#include "common/base/expected.hpp"
#include "guard/bus/signal.hpp"

namespace linegate::bus {

/// Marks a 29-bit identifier, in a DBC file as in SocketCAN.
inline constexpr std::uint32_t extended_id = 0x8000'0000;

/// A DBC file's messages, by identifier.
using Database = std::map<std::uint32_t, Layout>;

/// Reads messages, signals, floats, long names, and simple and nested multiplexing. `file` is for messages.
[[nodiscard]] Expected<Database> parse_dbc(std::string_view text, std::string_view file);
[[nodiscard]] Expected<Database> load_dbc(const std::filesystem::path& file);

}  // namespace linegate::bus
