#include "gate/request/staging.hpp"

namespace linegate::request {
namespace {

namespace errors = dialect::errors;

spool::Budget& budget_of(Request& request) noexcept {
  const Backend* backend = request.destination.backend;
  return request.worker.shared.spool->lines[std::to_underlying(backend ? backend->settings.line : tenants::Line::a)];
}

Passed passed(const spool::Done& done) {
  return done.map_error([](spool::Trouble trouble) { return error_of(trouble); });
}

}  // namespace

dialect::Error error_of(spool::Trouble trouble) {
  switch (trouble) {
    case spool::Trouble::tenant_full:
      return {errors::rate_limited, "Your waiting requests fill your share of the gate's spool.", {}, 5s};
    case spool::Trouble::full:
      return {errors::overloaded, "The gate's spool is full.", {}, 5s};
    case spool::Trouble::disk_failed:
      return {errors::overloaded, "The gate's spool cannot use its disk.", {}, 5s};
    default:
      return {errors::overloaded, "The request did not get its turn in the gate's memory.", {}, 5s};
  }
}

spool::Owner owner_of(Request& request) noexcept {
  Worker& worker = request.worker;
  const auto& config = request.snapshot->config();
  return {*worker.shared.spool,
          worker.disk,
          request.waiter,
          config.spool,
          request.agent->tenant().id(),
          worker.loop.now() + config.queue_timeout};
}

loop::Task<Expected<std::string_view, dialect::Error>> receive(Request& request, http::Exchange& exchange) {
  if (exchange.request().length().value_or(UINT64_MAX) < spool::Body::counted_bytes_min) {
    co_return (co_await exchange.read_body()).map_error([](const http::BadRequest& bad) { return error_of(bad); });
  }
  const auto received = co_await request.body.receive(owner_of(request), exchange);
  if (received) co_return request.body.view();
  const auto& [trouble, bad] = received.error();
  co_return unexpected(trouble ? error_of(*trouble) : error_of(bad));
}

bool needs_spool(Request& request) noexcept {
  return request.body.is_counted() && !request.body.stays_in(budget_of(request), request.snapshot->config().spool);
}

loop::Task<Passed> park(Request& request) {
  co_return passed(co_await request.body.park(owner_of(request), budget_of(request)));
}

loop::Task<Passed> recall(Request& request) {
  co_return passed(co_await request.body.recall(owner_of(request), budget_of(request)));
}

}  // namespace linegate::request
