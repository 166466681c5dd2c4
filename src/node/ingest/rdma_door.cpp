#include "node/ingest/rdma_door.hpp"

#include <fcntl.h>

#include <charconv>

#include "fabric/protocol/grant.hpp"
#include "node/ingest/ingest.hpp"
#include "node/rdma/transfer.hpp"

namespace linegate::ingest {
namespace {

using loop::Io;
using State = rdma::Region::State;

/// Then the client is told to write all the same: it may be only the gate's answer that is missing.
constexpr Duration switch_patience = 2s;

loop::Task<Io> await_write(loop::Waiter& waiter, rdma::Region& region, Instant deadline) {
  while (region.state() == State::waiting) {
    const int copy = fcntl(region.descriptor(), F_DUPFD_CLOEXEC, 0);
    if (copy < 0) co_return Io::failed;
    loop::Socket news{waiter.loop(), copy, {}};
    news.attach(&waiter);
    if (const Io io = co_await news.await_news(deadline); io != Io::ok) co_return io;
  }
  co_return region.state() == State::written ? Io::ok : Io::failed;
}

}  // namespace

std::optional<std::uint64_t> RdmaDoor::length_in(const http::Reader& head) noexcept {
  const std::string_view text = head.field(protocol::rdma_length_field);
  std::uint64_t length = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), length);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional{length} : std::nullopt;
}

loop::Task<Expected<void, http::BadRequest>> RdmaDoor::receive(http::Exchange& exchange, const flow::Ticket& ticket,
                                                               std::span<char> memory, Instant deadline) {
  loop::Waiter& waiter = exchange.waiter();
  const auto client = rdma::Endpoint::parse(exchange.request().field(protocol::rdma_field));
  if (!client) co_return unexpected(http::BadRequest{400, "Linegate-Rdma does not describe a queue pair."});
  Expected<std::unique_ptr<rdma::Region>> region;
  co_await waiter.beside([&] { region = rdma::Region::open(*device_, ticket.payer.tenant, memory, *client); });
  if (!region) co_return unexpected(http::BadRequest{400, std::move(region.error())});

  const rdma::Endpoint& own = (*region)->endpoint();
  if (ticket.place) co_await await_switch(waiter, ticket.gate, {ticket.id, own.gid, own.queue_pair, client->gid});
  const std::string where = own.text();
  Io io = co_await exchange.send_interim(protocol::rdma_field, where);
  if (io == Io::ok) io = co_await await_write(waiter, **region, deadline);
  co_await waiter.beside([&] { region->reset(); });

  if (io == Io::timed_out) co_return unexpected(http::BadRequest{408, "The request's body was not written in time."});
  if (io != Io::ok) co_return unexpected(http::BadRequest{400, "The request's body was not written whole."});
  co_return {};
}

loop::Task<> RdmaDoor::await_switch(loop::Waiter& waiter, std::uint32_t gate, flow::Pair pair) {
  std::unique_lock lock{mutex_};
  waiting_[pair.id] = waiter.waker();
  lock.unlock();
  const auto is_waiting = [&] {
    const std::lock_guard guard{mutex_};
    return waiting_.contains(pair.id);
  };
  const Instant deadline = waiter.loop().now() + switch_patience;
  for (bool hopeful = ingest_.send(gate, pair); hopeful && is_waiting();) {
    hopeful = co_await waiter.wait(deadline) == Io::ok;
  }
  lock.lock();
  waiting_.erase(pair.id);
}

void RdmaDoor::hear(const flow::Paired& paired) {
  const std::lock_guard guard{mutex_};
  if (const auto waiter = waiting_.extract(paired.id)) waiter.mapped()();
}

}  // namespace linegate::ingest
