#include "gate/request/on_node.hpp"
#include "gate/request/staging.hpp"

namespace linegate::request {

loop::Task<Passed> wait_for_slot(Request& request, schedule::Claim& claim, Instant deadline) {
  prefetch_adapter(request);
  if (needs_spool(request)) {
    if (Passed parked = co_await park(request); !parked) co_return parked;
  }
  claim.notify(request.waiter.waker());
  loop::Io io = loop::Io::ok;
  while (io == loop::Io::ok && !claim.granted()) io = co_await request.waiter.wait(deadline);
  if (io == loop::Io::ok) co_return {};

  if (io != loop::Io::timed_out) co_return unexpected(stopping());
  const auto message =
      fmt::format("Backend \"{}\" had no free slot in time.", request.destination.backend->settings.name);
  co_return unexpected(dialect::Error{dialect::errors::overloaded, message, {}, 5s});
}

}  // namespace linegate::request
