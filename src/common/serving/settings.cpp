#include "common/serving/settings.hpp"

#include <algorithm>

#include "common/files/text.hpp"

namespace linegate::serving {

using files::Setting;

Listen read_listen(const Setting& section, std::uint16_t usual_port) {
  Listen listen{.address = {"127.0.0.1", usual_port}};
  if (const auto setting = section["listen"]) {
    const auto address = loop::Address::parse(setting.text());
    if (!address) setting.fail(fmt::format("{}: {}", setting.name(), address.error()));
    listen.address = *address;
  }
  if (const auto setting = section["tls"]) {
    setting.allow({"certificate", "key"});
    const auto tls = loop::Tls::for_server(setting["certificate"].path(), setting["key"].path());
    if (!tls) setting.fail(tls.error());
    listen.tls = *tls;
  }
  return listen;
}

Duration read_timeout(const Setting& setting, Duration usual) {
  if (!setting) return usual;
  if (setting.duration() < 1ms) setting.fail(fmt::format("{} must be 1ms or more", setting.name()));
  return setting.duration();
}

std::string read_key(const Setting& key) {
  if (!key) return {};
  std::string text{files::trim(key.text())};
  if (std::ranges::any_of(text, [](char c) { return c < ' ' || c > '~'; })) {
    key.fail(fmt::format("{} has a line break or another character that a header cannot hold", key.name()));
  }
  return text;
}

std::string read_shared_key(const Setting& key) {
  std::string text = read_key(key);
  if (text.size() < 16) {
    key.fail(fmt::format(
        "{} needs 16 characters or more, the same at the gates and the nodes; try `openssl rand -hex 24`", key.name()));
  }
  return text;
}

loop::Tls read_trust(const Setting& authorities) {
  const auto tls = loop::Tls::for_client(authorities ? authorities.path() : std::filesystem::path{});
  if (!tls) authorities.fail(tls.error());
  return *tls;
}

}  // namespace linegate::serving
