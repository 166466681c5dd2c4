#include <CLI/CLI.hpp>

#include "apps/completions.hpp"
#include "apps/guard/commands.hpp"
#include "apps/guard/vehicle.hpp"
#include "guard/setup/init.hpp"

int main(int argc, char** argv) {
  namespace guard = linegate::guard;
  constexpr int exit_bad_input = 2;
  CLI::App app{"Linegate's guard stands between a policy and a robot, and makes every command safe to send."};
  app.set_version_flag("--version", LINEGATE_VERSION);
  app.require_subcommand(1);
  linegate::Expected<void> outcome;

  linegate::setup::InitOptions robot;
  auto* init = app.add_subcommand("init", "Write a configuration for a robot, and say what is left to fill in");
  init->add_option("URDF", robot.urdf, "The robot's URDF file")->required();
  init->add_option("-o,--output", robot.output, "A new YAML file to write; by default, standard output");
  init->add_option("--joint-limits", robot.joint_limits, "MoveIt's joint_limits.yaml");
  init->add_option("--srdf", robot.srdf, "An SRDF file, for its disabled pairs and passive joints");
  init->add_option("--cover", robot.cover, "What fit made of the robot's meshes, for collision checks");
  init->add_option("--tip", robot.tips, "The link at an arm's end, once for each arm; by default, found")
      ->allow_extra_args(false);
  init->add_option("--period", robot.period, "Between two commands to the motors")->capture_default_str();
  init->add_option("--command-period", robot.command_period, "Between two commands from a slower policy");
  init->callback([&] { outcome = linegate::setup::init(robot); });

  guard::FitOptions meshes;
  auto* fit = app.add_subcommand("fit", "Fit capsules around a robot's meshes, for collision checks");
  fit->add_option("URDF", meshes.urdf, "The robot's URDF file")->required();
  fit->add_option("-o,--output", meshes.output, "The YAML file to write")->required();
  fit->add_option("--package", meshes.packages, "Where package://NAME is, as NAME=FOLDER; by default, found")
      ->allow_extra_args(false);
  fit->callback([&] { outcome = guard::fit(meshes); });

  std::string config;
  auto* check = app.add_subcommand("check", "Check a configuration, and print the limits that it comes to");
  check->add_option("CONFIG", config, "A YAML file")->required();
  check->callback([&] {
    outcome = guard::check_vehicle(config).and_then(
        [&](const std::string& more) { return guard::check(config).map([&] { fmt::print("{}", more); }); });
  });

  guard::FilterOptions options;
  auto* filter = app.add_subcommand("filter", "Make a file of commands safe, and print what was limited and why");
  filter->add_option("CONFIG", options.config, "A YAML file")->required();
  filter->add_option("COMMANDS", options.commands, "A CSV file with a column t, in seconds, and those that check lists")
      ->required();
  filter->add_option("-o,--output", options.output, "The CSV file to write, with one row a period")->required();
  filter->add_option("--start", options.start, "Where the joints start, as Q1,Q2,...; in position mode, the first row");
  filter->add_option("--svg", options.svg, "Also draw asked against sent, in this file");
  filter->add_option("--record", options.record, "Seal a flight record of any incident in this folder");
  filter->callback([&] { outcome = guard::filter(options); });

  bool good = true;
  std::string path, dbc, key, output;
  const auto add = [&](const char* name, const char* about, const char* argument, const char* about_argument,
                       const std::function<guard::Checked()>& action) {
    auto* command = app.add_subcommand(name, about);
    if (argument) command->add_option(argument, path, about_argument)->required();
    return command->callback([&, action] { outcome = action().map([&](bool result) { good = result; }); });
  };
  const auto with_config = [&](const char* name, const char* about, const std::function<guard::Checked()>& action) {
    add(name, about, "CONFIG", "A YAML file", action);
  };
  with_config("run", "Run the control loop between a policy and a machine", [&] { return guard::run_loop(path); });
  with_config("status", "Print the running guard's status as JSON", [&] { return guard::ask(path, "status"); });
  with_config("stop", "Latch a stop in the running guard", [&] { return guard::ask(path, "stop"); });
  with_config("reset", "Clear the running guard's stop", [&] { return guard::ask(path, "reset"); });
  with_config("mcp", "Serve an agent by the Model Context Protocol", [&] { return guard::mcp(path); });
  with_config("watch", "Play recorded buses through the watchdog", [&] { return guard::watch(path); });

  auto* decode =
      add("decode", "Print a CAN log or a capture as JSON lines", "LOG",
          "A candump log, - for standard input, or a pcap file", [&] { return guard::decode(path, dbc, config); });
  decode->add_option("--config", config, "For a capture: a YAML file that declares SOME/IP payloads")
      ->excludes(decode->add_option("--dbc", dbc, "For a candump log: its DBC file"));

  constexpr const char* about_key = "The key to trust; by default, public-key.pem beside the record";
  add("verify", "Check that records are whole, signed and in order", "RECORD", "A record, a receipt or a folder", [&] {
    return guard::verify(path, key);
  })->add_option("--public-key", key, about_key);
  add("replay", "Run a record again, and compare every bit", "RECORD", "An .mcap file",
      [&] { return guard::replay(path); });
  auto* report = add("report", "Make a page with plots of a record", "RECORD", "An .mcap file",
                     [&] { return guard::report(path, key, output); });
  report->add_option("-o,--output", output, "The HTML file to write; by default, named after the record");
  report->add_option("--public-key", key, about_key);

  linegate::control::ChaosPlan plan;
  std::string receipts = "records";
  auto* chaos = add("chaos", "Inject faults into a simulated vehicle, and sign the result", nullptr, nullptr,
                    [&] { return guard::chaos(plan, receipts); });
  const CLI::Range count{0, 2'000'000'000};
  const auto split = [&](std::uint64_t all) { plan.nominal = all - (plan.faulty = all / 3); };
  chaos->add_option_function<std::uint64_t>("--cycles", split, "In all, of which a third are faulty")
      ->check(count)
      ->excludes(
          chaos->add_option("--nominal", plan.nominal, "Cycles with no fault")->check(count)->capture_default_str())
      ->excludes(chaos->add_option("--faulty", plan.faulty, "Faults")->check(count)->capture_default_str());
  chaos->add_option("--seed", plan.seed, "For the random choices")->capture_default_str();
  chaos->add_option("--record", receipts, "The folder for the receipt")->capture_default_str();
  linegate::add_completions_command(app, "linegate-guard");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_bad_input;
  } catch (const std::exception& error) {
    outcome = linegate::failure("{}", error.what());
  }
  if (outcome) return good ? 0 : 1;
  fmt::print(stderr, "{}\n", outcome.error());
  return exit_bad_input;
}
