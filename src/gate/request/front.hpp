#pragma once

#include "common/http/exchange.hpp"
#include "gate/request/worker.hpp"

namespace linegate::request {

/// The API that agents call, on one loop: the head and body phases, and the few paths that the gate answers itself.
class Front final : public http::Handler {
 public:
  explicit Front(Worker& worker) noexcept : worker_(worker) {}

  loop::Task<> handle(http::Exchange& exchange) override;
  loop::Task<> refuse(http::Exchange& exchange, const http::BadRequest& bad) override;

 private:
  Worker& worker_;
};

}  // namespace linegate::request
