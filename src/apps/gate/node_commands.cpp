#include <memory>

#include "apps/gate/commands.hpp"
#include "node/plan/plan.hpp"
#include "node/run/run.hpp"

namespace linegate {

void add_node_commands(CLI::App& app, int& exit_code) {
  struct Options {
    std::string file;
    node::PlanAsk plan;
  };
  const auto options = std::make_shared<Options>();

  auto* run = app.add_subcommand("node", "Run a node: the engines and the pool of one compute host");
  run->add_option("CONFIG", options->file, "The node's configuration file");

  auto* check = run->add_subcommand("check", "Read a node's configuration, and say what is wrong with it");
  check->add_option("CONFIG", options->file, "The node's configuration file")->required();
  check->callback([options, &exit_code] {
    const auto settings = node::load(options->file);
    if (!settings) {
      exit_code = complain(settings.error());
      return;
    }
    fmt::print("{} is good. Engines: {}, gates: {}.\n", options->file, settings->engines.size(),
               settings->gates.size());
  });

  auto* plan = run->add_subcommand("plan", "Print a MIG layout for the configured models, and the commands for it");
  plan->add_option("CONFIG", options->file, "A node's configuration file, or a gate's with a node in it")->required();
  auto* card = plan->add_option("--card", options->plan.card, "Plan for this model, and not for this machine's cards")
                   ->check(CLI::IsMember(node::card_names(), CLI::ignore_case));
  plan->add_option("--cards", options->plan.count, "How many of those there are")
      ->check(CLI::Range(1, 16))
      ->needs(card);
  plan->callback([options, &exit_code] {
    const auto planned = node::plan_file(options->file, options->plan);
    if (!planned) {
      exit_code = complain(planned.error());
      return;
    }
    fmt::print("{}", planned->text);
    if (!planned->fits) exit_code = exit_found_bad;
  });

  run->callback([run, options, &exit_code] {
    if (!run->get_subcommands().empty()) return;
    if (options->file.empty()) throw CLI::RequiredError{"CONFIG"};
    if (const auto served = node::serve(options->file); !served) exit_code = complain(served.error());
  });
}

}  // namespace linegate
