#pragma once

#include "common/base/time.hpp"
#include "gate/admin/client.hpp"

namespace linegate::demo {

struct Plan {
  admin::Client admin;
  std::string gate_url;
  double rate = 2;  // Requests a second, on average.
  Duration duration = 10min;
};

/// Makes a few tenants, sends their traffic until the time is up or a signal comes, and revokes their keys.
/// It prints what it does.
[[nodiscard]] Expected<void> run(const Plan& plan);

}  // namespace linegate::demo
