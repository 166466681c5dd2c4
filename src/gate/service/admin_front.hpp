#pragma once

#include "common/http/exchange.hpp"
#include "gate/request/worker.hpp"

namespace linegate::service {

/// The admin listener's requests, which are answered beside the loop.
class AdminFront final : public http::Handler {
 public:
  explicit AdminFront(request::Worker& worker) noexcept : worker_(worker) {}

  loop::Task<> handle(http::Exchange& exchange) override;
  loop::Task<> refuse(http::Exchange& exchange, const http::BadRequest& bad) override;

  static constexpr http::ClientLimits limits{.body_bytes_max = 1 << 20, .idle = 30s};

 private:
  request::Worker& worker_;
};

}  // namespace linegate::service
