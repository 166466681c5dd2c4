#include "apps/gate/switch_commands.hpp"

#include <memory>

#include "gate/lab/lab.hpp"
#include "gate/switch/switch.hpp"

namespace linegate {
namespace {

void add_lab(CLI::App& app, int& exit_code) {
  using switching::Kind;
  const auto options = std::make_shared<lab::Options>();
  auto* command = app.add_subcommand("lab", "Send requests through a switch on this machine, and watch its flow table");
  const auto choose = [options](const std::string& name) {
    options->driver = name == "xdp" ? Kind::xdp : name == "tc" ? Kind::tc : Kind::p4;
  };
  command->add_option_function<std::string>("--driver", choose, "tc by default; p4 needs p4c and BMv2 on PATH")
      ->check(CLI::IsMember({"tc", "xdp", "p4"}));
  command->add_flag("--ipv4", options->ipv4, "Let ports stand for the flags, which IPv6 carries in the address");
  command->add_option("--requests", options->requests, "How many to send at once")->check(CLI::Range(1, 64));
  command->add_option("--size", options->bytes, "Of each prompt, such as 2MB")
      ->transform(CLI::Range(1, 30'000'000))
      ->transform(CLI::AsSizeValue(true));
  command->add_option("--rate", options->rate, "The tenant's bytes a second, such as 4MB")
      ->transform(CLI::AsSizeValue(true));
  command->callback([options, &exit_code] {
    const auto went_well = lab::run(*options);
    exit_code = !went_well ? complain(went_well.error()) : *went_well ? 0 : complain("The lab failed.", exit_found_bad);
  });
}

void add_clear(CLI::App& app, int& exit_code) {
  const auto file = std::make_shared<std::string>();
  auto* command = app.add_subcommand("clear-switch", "Remove what a stopped gate has left in its switch");
  command->add_option("CONFIG", *file, "The gate's configuration file")->required();
  command->callback([file, &exit_code] {
    const auto read = [](const files::Setting& root) {
      if (!root["switch"]) root.fail("there is no section \"switch\"");
      return *switching::read_settings(root["switch"]);
    };
    const auto cleared = files::read_settings(files::Setting::load(*file), read).and_then(switching::Switch::clear);
    if (!cleared) exit_code = complain(cleared.error());
  });
}

}  // namespace

void add_switch_commands(CLI::App& app, int& exit_code) {
  add_lab(app, exit_code);
  add_clear(app, exit_code);
}

}  // namespace linegate
