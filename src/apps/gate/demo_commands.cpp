#include <memory>

#include "apps/gate/commands.hpp"
#include "common/files/yaml.hpp"
#include "gate/demo/demo.hpp"

namespace linegate {
namespace {

struct DemoArguments {
  demo::Plan plan;
  std::string configuration;
  double seconds = seconds_of(plan.duration);
};

Expected<std::string> gate_url_in(const std::string& configuration) {
  if (configuration.empty()) return "http://127.0.0.1:8080";
  return files::read_settings(files::Setting::load(configuration), [](const files::Setting& root) {
    return admin::url_of_listener(root, "127.0.0.1:8080");
  });
}

Expected<void> send_traffic(DemoArguments& given) {
  demo::Plan& plan = given.plan;
  if (!(plan.rate >= 0.01 && plan.rate <= 10'000)) return failure("--rate must be from 0.01 to 10000");
  if (!(given.seconds >= 1 && given.seconds <= 1e6)) return failure("--seconds must be from 1 to 1000000");
  plan.duration = std::chrono::duration_cast<Duration>(std::chrono::duration<double>{given.seconds});
  if (auto found = plan.admin.locate(given.configuration); !found) return found;
  const auto url = plan.gate_url.empty() ? gate_url_in(given.configuration) : plan.gate_url;
  if (!url) return unexpected(url.error());
  plan.gate_url = *url;
  return demo::run(plan);
}

}  // namespace

void add_demo_commands(CLI::App& app, int& exit_code) {
  const auto given = std::make_shared<DemoArguments>();
  auto* command = app.add_subcommand("demo-traffic", "Send a running gate made-up traffic, to see on its dashboard");
  command->footer("The requests go to the gate's real backends. The admin key is read from LINEGATE_ADMIN_KEY.");
  command->add_option("--config", given->configuration, "The gate's configuration, for its addresses and admin key");
  command->add_option("--url", given->plan.admin.url, "The admin listener; default LINEGATE_ADMIN_URL, or port 8081");
  command->add_option("--gate-url", given->plan.gate_url, "Where the gate takes requests; default port 8080");
  command->add_option("--rate", given->plan.rate, "Requests a second")->capture_default_str();
  command->add_option("--seconds", given->seconds, "How long to go on")->capture_default_str();
  command->callback([given, &exit_code] {
    if (const auto sent = send_traffic(*given); !sent) exit_code = complain(sent.error());
  });
}

}  // namespace linegate
