#include "gate/switch/settings.hpp"

namespace linegate::switching {
namespace {

constexpr std::int64_t flows_max = 1 << 22;
constexpr std::int64_t port_max = 510;
constexpr std::uint64_t rate_min = 100'000;

std::uint64_t rate_in(const files::Setting& setting) {
  if (setting.bytes() < rate_min) {
    setting.fail(fmt::format("{} is bytes a second, and must be 100KB or more", setting.name()));
  }
  return setting.bytes();
}

P4Settings read_p4(const files::Setting& section) {
  P4Settings p4{.url = section["url"].text()};
  if (!p4.url.starts_with("http://") && !p4.url.starts_with("https://")) {
    section["url"].fail("switch.url must begin with http:// or https://, as in http://127.0.0.1:9559");
  }
  if (p4.url.ends_with('/')) p4.url.pop_back();
  if (section["device"]) p4.device = section["device"].integer(0, INT64_MAX);
  if (section["p4info"] || section["pipeline"]) {
    p4.p4info = section["p4info"].path();
    p4.pipeline = section["pipeline"].path();
  }
  if (section["ca"]) p4.ca = section["ca"].path();
  if (section["certificate"] || section["key"]) {
    p4.certificate = section["certificate"].path();
    p4.key = section["key"].path();
  }
  for (const auto& wire : section["wires"].items()) {
    const auto ends = wire.items();
    if (ends.size() != 2) wire.fail("switch.wires is a list of pairs of ports, as in [[1, 2]]");
    p4.wires.emplace_back(ends[0].integer(0, port_max), ends[1].integer(0, port_max));
  }
  return p4;
}

}  // namespace

std::optional<Settings> read_settings(const files::Setting& section) {
  if (!section) return std::nullopt;
  Settings settings{.kind = static_cast<Kind>(section["driver"].choice({"xdp", "tc", "p4"}))};
  std::vector<std::string_view> keys{"driver", "flows", "idle", "check_dscp", "check_source", "rate", "tenant_rates"};
  if (settings.kind == Kind::p4) {
    keys.insert(keys.end(), {"url", "device", "p4info", "pipeline", "ca", "certificate", "key", "wires"});
    section.allow(keys);
    settings.p4 = read_p4(section);
  } else {
    keys.emplace_back("interfaces");
    section.allow(keys);
    for (const auto& name : section["interfaces"].items()) settings.interfaces.push_back(name.text());
    if (settings.interfaces.empty()) {
      section["interfaces"].fail("switch.interfaces must name the devices where the clients' packets come in");
    }
  }
  if (section["flows"]) settings.flows = section["flows"].integer(1, flows_max);
  if (section["idle"]) settings.idle = section["idle"].duration();
  if (settings.idle < 100ms || settings.idle > 24h) section["idle"].fail("switch.idle must be from 100ms to 24h");
  if (section["check_dscp"]) settings.check_dscp = section["check_dscp"].flag();
  if (section["check_source"]) settings.check_source = section["check_source"].flag();
  if (section["rate"]) settings.rate = rate_in(section["rate"]);
  for (const auto& tenant : section["tenant_rates"].entries()) settings.tenant_rates[tenant.key()] = rate_in(tenant);
  return settings;
}

}  // namespace linegate::switching
