#pragma once

#include <cstdio>

#include "guard/loop/config.hpp"

namespace linegate::control {

/// Runs until SIGINT, SIGTERM or SIGHUP, then brakes to rest, seals what waits, and scrubs its memory.
[[nodiscard]] Expected<void> run(const Config& config);

/// Plays the logs and captures of a configuration through the watchdog, as fast as they can be read.
/// Prints each fault and a line for each message, and returns how many faults there were.
[[nodiscard]] Expected<std::size_t> watch(const bus::Config& config, Duration period, std::FILE* out);

/// Serves the Model Context Protocol on standard input and output, until the input ends.
void serve_mcp(const Config& config);

}  // namespace linegate::control
