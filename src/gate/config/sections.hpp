#pragma once

#include "gate/config/config.hpp"

/// The readers of the file's larger sections. They throw `files::BadSetting`.
namespace linegate::config {

using serving::read_timeout;

[[nodiscard]] http::CallLimits read_call_limits(const files::Setting& timeouts, const http::CallLimits& usual);
/// The key of a backend or a route, which clients send as `model` and get back in a header.
[[nodiscard]] std::string read_name(const files::Setting& entry);

[[nodiscard]] std::vector<Backend> read_backends(const files::Setting& backends, const http::CallLimits& usual);
/// The index of the backend that `name` names. `user` is who names it, as in `route "chat"`.
[[nodiscard]] std::size_t find_backend(const std::vector<Backend>& backends, const files::Setting& name,
                                       std::string_view user);

/// Reads `routes` and `classifier`, once the backends are in `config`.
void read_routes(const files::Setting& root, Config& config);

/// Reads `nodes` and `node`, and checks what backends, routes and tenants in `config` ask of them.
void read_nodes(const files::Setting& root, Config& config);

}  // namespace linegate::config
