#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <string_view>

namespace linegate {

constexpr int exit_found_bad = 1;
constexpr int exit_bad_input = 2;

/// Prints the reason on standard error, and returns `code`.
inline int complain(std::string_view reason, int code = exit_bad_input) {
  fmt::print(stderr, "{}\n", reason);
  return code;
}

// Each adds a group of subcommands, which leave their result in `exit_code`.
void add_admin_commands(CLI::App& app, int& exit_code);
void add_classify_commands(CLI::App& app, int& exit_code);
void add_demo_commands(CLI::App& app, int& exit_code);
void add_fleet_commands(CLI::App& app, int& exit_code);
void add_learn_commands(CLI::App& app, int& exit_code);
void add_node_commands(CLI::App& app, int& exit_code);
void add_serve_commands(CLI::App& app, int& exit_code);
void add_setup_commands(CLI::App& app, int& exit_code);

}  // namespace linegate
