#pragma once

#include <map>
#include <mutex>

#include "common/http/sink.hpp"
#include "fabric/dialect/reply.hpp"
#include "gate/schedule/pace.hpp"
#include "gate/tenants/agent.hpp"

namespace linegate::request {

/// What each tenant with a cap has lately been sent, over all its replies. Any thread may call.
class Paces {
 public:
  struct Pair {
    schedule::Pace bytes;
    schedule::Pace tokens;
  };
  [[nodiscard]] Pair& of(const tenants::Tenant& tenant);

 private:
  std::mutex mutex_;
  std::map<store::TenantId, Pair> paces_;
};

/// Passes a reply on no faster than its tenant's caps allow. A stream is cut only between events.
class PacedSink final : public http::Sink {
 public:
  PacedSink(http::Sink& inner, loop::Waiter& waiter, Paces& paces, const tenants::Tenant& tenant)
      : inner_(inner), waiter_(waiter), pace_(paces.of(tenant)), caps_(tenant.policy().pace) {}

  /// Tokens are counted by `reply`, which has read whatever is written here.
  void count_by(const dialect::ReplyReader& reply) noexcept { reply_ = &reply; }

  void add_field(std::string_view name, std::string_view value) override { inner_.add_field(name, value); }
  void begin(int status, std::optional<std::uint64_t> length) override;
  loop::Task<loop::Io> write(std::string_view bytes, bool last) override;
  /// The gate's own delays are not the reader's waste.
  [[nodiscard]] Duration stalled() const noexcept override { return inner_.stalled(); }

 private:
  [[nodiscard]] std::size_t next_piece(std::string_view bytes, double tokens_a_byte) const noexcept;

  http::Sink& inner_;
  loop::Waiter& waiter_;
  Paces::Pair& pace_;
  tenants::PaceCaps caps_;
  const dialect::ReplyReader* reply_ = nullptr;
  std::uint64_t tokens_counted_ = 0;
  bool streamed_ = false;
};

}  // namespace linegate::request
