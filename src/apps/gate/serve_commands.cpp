#include <memory>

#include "apps/gate/commands.hpp"
#include "gate/config/config.hpp"
#include "gate/service/service.hpp"

namespace linegate {

void add_serve_commands(CLI::App& app, int& exit_code) {
  const auto file = std::make_shared<std::string>();

  auto* serve = app.add_subcommand("serve", "Run the gate");
  serve->add_option("CONFIG", *file, "The configuration file")->required();
  serve->callback([file, &exit_code] {
    if (const auto served = service::serve(*file); !served) exit_code = complain(served.error());
  });

  auto* check = app.add_subcommand("check", "Read a configuration, and say what is wrong with it");
  check->add_option("CONFIG", *file, "The configuration file")->required();
  check->callback([file, &exit_code] {
    const auto config = config::load(files::Setting::load(*file));
    if (!config) {
      exit_code = complain(config.error());
      return;
    }
    fmt::print("{} is good. Backends: {}, routes: {}, tenants: {}.\n", *file, config->backends.size(),
               config->routes.size(), config->tenants.tenants.size());
  });
}

}  // namespace linegate
