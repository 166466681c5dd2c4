#include <CLI/CLI.hpp>

#include "apps/guard/commands.hpp"

int main(int argc, char** argv) {
  namespace guard = linegate::guard;
  constexpr int exit_bad_input = 2;
  CLI::App app{"Linegate's guard stands between a policy and a robot, and makes every command safe to send."};
  app.set_version_flag("--version", LINEGATE_VERSION);
  app.require_subcommand(1);
  linegate::Expected<void> outcome;

  std::string config;
  auto* check = app.add_subcommand("check", "Check a configuration, and print the limits that it comes to");
  check->add_option("CONFIG", config, "A YAML file")->required();
  check->callback([&] { outcome = guard::check(config); });

  guard::FilterOptions options;
  auto* filter = app.add_subcommand("filter", "Make a file of commands safe, and print what was limited and why");
  filter->add_option("CONFIG", options.config, "A YAML file")->required();
  filter->add_option("COMMANDS", options.commands, "A CSV file with a column t, in seconds, and those that check lists")
      ->required();
  filter->add_option("-o,--output", options.output, "The CSV file to write, with one row a period")->required();
  filter->add_option("--start", options.start, "Where the joints start, as Q1,Q2,...; in position mode, the first row");
  filter->add_option("--svg", options.svg, "Also draw asked against sent, in this file");
  filter->callback([&] { outcome = guard::filter(options); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_bad_input;
  } catch (const std::exception& error) {
    outcome = linegate::failure("{}", error.what());
  }
  if (outcome) return 0;
  fmt::print(stderr, "{}\n", outcome.error());
  return exit_bad_input;
}
