#include "gate/config/direct.hpp"

#include "fabric/flow/ticket.hpp"
#include "gate/config/sections.hpp"

namespace linegate::config {

std::shared_ptr<const DirectSettings> read_direct(const files::Setting& root) {
  const files::Setting section = root["direct"];
  section.allow({"offered", "ticket_life", "upload"});
  const auto read = std::make_shared<DirectSettings>();
  if (section["offered"]) read->offered = section["offered"].flag();
  read->ticket_life = read_timeout(section["ticket_life"], read->ticket_life);
  if (read->ticket_life > flow::ticket_life_max) {
    section["ticket_life"].fail(fmt::format("direct.ticket_life must be {}s or less", flow::ticket_life_max / 1s));
  }
  read->upload = read_timeout(section["upload"], read->upload);
  read->packet_switch = switching::read_settings(root["switch"]);
  return read;
}

}  // namespace linegate::config
