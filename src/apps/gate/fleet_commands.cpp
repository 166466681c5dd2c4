#include <memory>

#include "apps/gate/commands.hpp"
#include "gate/fleet/fleet.hpp"

namespace linegate {

void add_fleet_commands(CLI::App& app, int& exit_code) {
  const auto file = std::make_shared<std::string>();
  const auto gate = std::make_shared<std::string>();
  auto* group = app.add_subcommand("fleet", "Look after gates that share a PostgreSQL")->require_subcommand(1);
  const auto add = [&](const char* name, const char* about, const std::function<Expected<std::string>()>& run) {
    auto* command = group->add_subcommand(name, about);
    command->add_option("CONFIG", *file, "A gate's configuration file, with its store")->required();
    return command->callback([run, &exit_code] {
      const auto text = run();
      if (text) fmt::print("{}", *text);
      if (!text) exit_code = complain(text.error());
    });
  };
  add("move", "Move a stopped gate's data from SQLite to PostgreSQL", [file] { return fleet::move(*file); });
  add("status", "List the gates, and the credit that each has on lease", [file] { return fleet::status(*file); });
  add("retire", "Free the leases of a gate whose data folder is lost", [=] { return fleet::retire(*file, *gate); })
      ->add_option("GATE", *gate, "From \"fleet status\"")
      ->required();
}

}  // namespace linegate
