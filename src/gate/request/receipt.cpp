#include "gate/request/receipt.hpp"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <mutex>

#include "fabric/dialect/json_text.hpp"
#include "gate/nodes/registry.hpp"
#include "node/channel/terms.hpp"

namespace linegate::request {
namespace {

struct Open {
  std::uint64_t requests = 0;
  Instant oldest = Instant::max();
};

/// Each loop counts its own. All of a request's payload is scrubbed in the turn of its loop in which it ends.
loop::Task<std::optional<Open>> count_open(const Request& asker) {
  struct Count {
    std::mutex mutex;
    Open open;
    std::atomic<std::size_t> loops_left;
  };
  const auto count = std::make_shared<Count>();
  count->loops_left = asker.worker.shared.workers.size();
  for (Worker* worker : asker.worker.shared.workers) {
    worker->loop.post([worker, count, asker = &asker, tenant = &asker.agent->tenant(), wake = asker.waiter.waker()] {
      const std::lock_guard guard{count->mutex};
      for (const Request* request = worker->newest; request; request = request->older) {
        if (request == asker || !request->agent || &request->agent->tenant() != tenant) continue;
        ++count->open.requests;
        count->open.oldest = std::min(count->open.oldest, request->made_at);
      }
      if (--count->loops_left == 0) wake();
    });
  }
  while (count->loops_left > 0) {
    if (co_await asker.waiter.wait(Instant::max()) != loop::Io::ok) co_return std::nullopt;
  }
  co_return count->open;
}

std::string text_of(WallTime time) {
  return fmt::format(R"("{:%FT%T}Z")", std::chrono::floor<std::chrono::milliseconds>(time));
}

}  // namespace

loop::Task<std::string> write_receipt(Request& request) {
  const tenants::Tenant& tenant = request.agent->tenant();
  const Instant asked = std::chrono::steady_clock::now();
  const WallTime asked_wall = std::chrono::system_clock::now();
  // The gate is counted first, since a request that leaves it may still be on a node.
  const auto open = co_await count_open(request);
  bool is_whole = open.has_value();
  Duration oldest_age = open && open->requests > 0 ? asked - std::min(open->oldest, asked) : 0s;

  std::vector<std::string> entries;
  if (const auto& registry = request.worker.shared.nodes) {
    const auto answers = co_await registry->take_census(request.waiter, node::tenant_number(tenant.name()));
    for (const auto& [name, census] : answers) {
      is_whole &= census.has_value();
      if (!census) {
        entries.push_back(fmt::format(R"({{"name":"{}","answered":false}})", name));
        continue;
      }
      oldest_age = std::max<Duration>(oldest_age, std::chrono::milliseconds{census->oldest_ms});
      entries.push_back(
          fmt::format(R"({{"name":"{}","answered":true,"open_requests":{},"live_blocks":{},"scrubbed_bytes":{}}})",
                      name, census->open_requests, census->live_blocks, census->scrubbed_bytes));
    }
  }

  const tenants::TenantPolicy& policy = tenant.policy();
  std::vector<std::string_view> outside{R"("engines")", R"("kernel")", R"("batch files")",
                                        R"("other gates and nodes")"};
  if (policy.retention == tenants::Retention::cache) outside.emplace_back(R"("cache")");
  if (policy.learning != tenants::Learning::off) outside.emplace_back(R"("learning")");
  const std::string statement =
      fmt::format(R"({{"object":"scrub_receipt","format":1,"id":"{}","tenant":{},"issued":{},"scrubbed_before":{},)"
                  R"("passes":["0xAA","0x00"],"open_requests":{},"nodes":[{}],"outside":[{}]}})",
                  request.id_text(), dialect::quoted(tenant.name()), text_of(asked_wall),
                  is_whole ? text_of(asked_wall - oldest_age) : "null", open.value_or(Open{}).requests,
                  fmt::join(entries, ","), fmt::join(outside, ","));
  const seal::SigningKey& key = request.worker.shared.pack_key;
  co_return fmt::format(R"({{"receipt":{},"signature":"{}","signer":"{}"}})", dialect::quoted(statement),
                        key.sign(statement), key.public_key().fingerprint());
}

}  // namespace linegate::request
