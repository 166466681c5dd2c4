#pragma once

#include "gate/setup/draft.hpp"

namespace linegate::setup {

/// A model server, as the operator describes it.
struct Server {
  std::string url;
  std::string key_variable;  // The environment variable that has its key, if it needs one.
  std::filesystem::path ca;
  std::optional<bool> is_resident;
  std::vector<std::string> models;  // Empty for all.
};

/// Asks the server for its models, and makes a backend of each.
[[nodiscard]] Expected<Draft> ask_server(const Server& server);

}  // namespace linegate::setup
