#pragma once

#include <optional>
#include <string>

#include "node/config/settings.hpp"

namespace linegate::nodes {

/// A gate's `nodes` and `node` sections.
struct Settings {
  std::optional<serving::Listen> listen;  // For nodes on other hosts.
  std::string key;                        // Empty without those.
  std::optional<loop::Tls> trust;         // For those whose own listeners have TLS.
  std::optional<node::Settings> own;      // The node inside the gate.
  files::Setting root;
};

/// Nothing if the file has neither section. Throws `files::BadSetting`.
[[nodiscard]] std::optional<Settings> read_settings(const files::Setting& root);

/// The first of the two sections that differs, or nothing.
[[nodiscard]] std::string_view changed_section(const Settings* old, const Settings* wanted);

}  // namespace linegate::nodes
