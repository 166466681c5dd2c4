#include "node/config/ingest.hpp"

namespace linegate::node {
namespace {

constexpr std::uint16_t ports_max = 4096;  // Each takes a descriptor.

}  // namespace

std::optional<IngestSettings> read_ingest(const files::Setting& section) {
  if (!section) return {};
  section.allow({"listen", "bind", "tls", "rdma"});
  const files::Setting listen = section["listen"];
  std::string text = listen.text();
  const bool any_port = text.ends_with(":0");
  if (any_port) text.back() = '1';
  auto ports = protocol::DataPorts::parse(text);
  if (!ports) listen.fail(fmt::format("{}: {}", listen.name(), ports.error()));
  if (ports->count > ports_max) listen.fail(fmt::format("{} can have at most {} ports", listen.name(), ports_max));
  if (any_port) ports->first = 0;

  IngestSettings settings{*ports, ports->prefix ? "::" : ports->address.text()};
  if (section["bind"]) settings.bind = section["bind"].text();
  if (section["tls"]) settings.tls = section["tls"].flag();
  if (section["rdma"]) settings.rdma = section["rdma"].text();
  return settings;
}

}  // namespace linegate::node
