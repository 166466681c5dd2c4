#include <algorithm>
#include <atomic>

#include "gate/request/staging.hpp"

namespace linegate::request {
namespace {

namespace errors = dialect::errors;

constexpr std::string_view credit_is_held = "The credit that this request needs stayed held by your other requests.";

ledger::Ask ask_of(const Request& request) {
  // It costs nothing, but counts against the limits on requests.
  if (request.is_free() || request.paid) return {};

  const auto& facts = request.facts;
  const bool generates = dialect::facts_of(facts.endpoint).generates;
  const std::uint64_t earlier = request.continues ? request.continues->tokens : 0;
  ledger::Ask ask{.input_tokens_likely = facts.input_tokens_likely() + earlier};
  if (generates) {
    ask.output_limit = facts.output_limit;
    ask.choices = facts.choices * facts.prompts;
  }
  const auto allow = [&](const Backend* backend) {
    std::uint64_t input = facts.input_tokens_max() + earlier;
    if (const auto context = backend->context()) input = std::min(input, *context * facts.prompts);
    ask.input_tokens_max = std::max(ask.input_tokens_max, input);
    if (generates) ask.output_max = std::max(ask.output_max, backend->max_output());
    ask.allow(backend->tariff);
  };
  allow(request.destination.backend);
  std::ranges::for_each(request.fallbacks, allow);
  return ask;
}

loop::Task<Passed> wait_for_credit(Request& request, ledger::Wait wait) {
  if (needs_spool(request)) {
    if (Passed parked = co_await park(request); !parked) co_return parked;
  }
  const auto decided = std::make_shared<std::atomic<bool>>();
  wait.notify([decided, wake = request.waiter.waker()] {
    *decided = true;
    wake();
  });
  for (const Instant deadline = request.worker.loop.now() + request.snapshot->config().queue_timeout; !*decided;) {
    if (co_await request.waiter.wait(deadline) != loop::Io::ok) {
      co_return refusal(errors::overloaded, "{}", credit_is_held);
    }
  }
  auto hold = wait.take();
  if (!hold) co_return refusal_of(std::move(hold.error()));
  request.hold = std::move(*hold);
  co_return {};
}

Passed keep_hold(Request& request, ledger::Admission admission) {
  if (auto* refused = std::get_if<ledger::Refusal>(&admission)) return refusal_of(std::move(*refused));
  if (std::holds_alternative<ledger::Wait>(admission)) {
    return unexpected(dialect::Error{errors::overloaded, std::string{credit_is_held}, {}, 1s});
  }
  request.hold = std::move(std::get<ledger::Hold>(admission));
  return {};
}

enum class Bound : std::uint8_t { for_line_a, to_be_steered, steered };

loop::Task<Passed> take_hold(Request& request, Bound bound) {
  const bool for_backend = bound != Bound::for_line_a;
  if (Passed steered = bound == Bound::to_be_steered ? steer(request) : Passed{}; !steered) co_return steered;
  if (for_backend && request.background) co_return {};
  auto admission = request.agent->admit(for_backend ? ask_of(request) : ledger::Ask{}, request.worker.now());
  if (auto* wait = std::get_if<ledger::Wait>(&admission)) co_return co_await wait_for_credit(request, std::move(*wait));
  co_return keep_hold(request, std::move(admission));
}

}  // namespace

tl::unexpected<dialect::Error> refusal_of(ledger::Refusal refused) {
  using Reason = ledger::Refusal::Reason;
  const auto& kind = refused.reason == Reason::rate_limited        ? errors::rate_limited
                     : refused.reason == Reason::store_unavailable ? errors::overloaded
                                                                   : errors::insufficient_credit;
  return unexpected(dialect::Error{kind, std::move(refused.message), {}, refused.retry_after});
}

loop::Task<Passed> admit(Request& request) { return take_hold(request, Bound::to_be_steered); }
loop::Task<Passed> admit_steered(Request& request) { return take_hold(request, Bound::steered); }
loop::Task<Passed> admit_free(Request& request) { return take_hold(request, Bound::for_line_a); }

Passed admit_background(Request& request) {
  return keep_hold(request, request.agent->admit(ask_of(request), request.worker.now()));
}

}  // namespace linegate::request
