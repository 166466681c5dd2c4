#pragma once

#include "apps/gate/commands.hpp"

namespace linegate {

/// `lab` and `clear-switch`.
void add_switch_commands(CLI::App& app, int& exit_code);

}  // namespace linegate
