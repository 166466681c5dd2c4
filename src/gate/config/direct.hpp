#pragma once

#include <memory>
#include <optional>

#include "common/files/yaml.hpp"
#include "gate/switch/settings.hpp"

namespace linegate::config {

/// The sections `direct` and `switch`.
struct DirectSettings {
  bool offered = true;
  Duration ticket_life = 10s;  // To reach the node with it. Then its hold and slot are freed.
  Duration upload = 5min;      // For a whole body. Then 408.
  std::optional<switching::Settings> packet_switch;
};

[[nodiscard]] std::shared_ptr<const DirectSettings> read_direct(const files::Setting& root);

}  // namespace linegate::config
