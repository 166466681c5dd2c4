#pragma once

#include "common/http/exchange.hpp"
#include "fabric/dialect/errors.hpp"
#include "node/embed/batcher.hpp"

namespace linegate::node {

/// OpenAI's /v1/embeddings, and the pages that a node and a gate ask an engine for.
class EmbeddingsFront final : public http::Handler {
 public:
  EmbeddingsFront(const Embedder& embedder, Batcher& batcher, std::string_view name, std::string key);

  loop::Task<> handle(http::Exchange& exchange) override;
  loop::Task<> refuse(http::Exchange& exchange, const http::BadRequest& bad) override;

 private:
  loop::Task<Expected<Buffer, dialect::Error>> answer(http::Exchange& exchange);
  loop::Task<Expected<Buffer, dialect::Error>> embed(loop::Waiter& waiter, std::string_view body);

  const Embedder& embedder_;
  Batcher& batcher_;
  std::string quoted_name_;
  std::string key_;
};

}  // namespace linegate::node
