#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/files/yaml.hpp"
#include "common/loop/network.hpp"

/// Settings that the gate and the node both have. The readers throw `files::BadSetting`.
namespace linegate::serving {

struct Listen {
  loop::Address address;
  std::optional<loop::Tls> tls;
};

/// Reads `listen` and `tls` from `section`.
[[nodiscard]] Listen read_listen(const files::Setting& section, std::uint16_t usual_port);

/// A time that is more than zero, or `usual` when the setting is absent.
[[nodiscard]] Duration read_timeout(const files::Setting& setting, Duration usual);

/// The key that is sent to a server. Empty when the setting is absent.
[[nodiscard]] std::string read_key(const files::Setting& key);

/// The key that gates and their nodes share.
[[nodiscard]] std::string read_shared_key(const files::Setting& key);

/// Trusts the PEM file that `authorities` names, or the system's store when it is absent.
[[nodiscard]] loop::Tls read_trust(const files::Setting& authorities);

}  // namespace linegate::serving
