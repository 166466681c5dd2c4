#pragma once

#include <optional>

#include "gate/admin/admin.hpp"
#include "gate/request/snapshot.hpp"

namespace linegate::service {

/// The admin API's paths under /v1/backends: queues, slots and health, and draining. Nothing for any other path.
/// The caller has checked the key.
[[nodiscard]] std::optional<admin::Reply> serve_backends(const request::Snapshot& snapshot, std::string_view method,
                                                         std::string_view path);

}  // namespace linegate::service
