#include "node/embed/resident.hpp"

#include "common/seal/seal.hpp"

namespace linegate::node {

Resident::Resident(Embedder embedder, std::size_t threads, const EngineSettings& engine)
    : embedder_(std::move(embedder)),
      batcher_(embedder_, threads, engine.partition.cores),
      front_(embedder_, batcher_, engine.model, engine.target.key) {}

Expected<std::unique_ptr<Resident>> Resident::start(Embedder embedder, std::size_t threads, EngineSettings& engine) {
  const std::array<std::uint32_t, 2> warm_up{embedder.tokenizer.opening(), embedder.tokenizer.closing()};
  std::vector<float> mean(embedder.dimensions);
  if (auto ran = embedder.encode(warm_up, std::array<std::uint32_t, 1>{2}, mean); !ran) return unexpected(ran.error());

  engine.target.key = seal::random_key();
  auto resident = std::make_unique<Resident>(std::move(embedder), threads, engine);
  const auto adopt = [&server = resident->server_](int descriptor) { server.adopt(descriptor, {}, {}); };
  auto listener = loop::Listener::open(resident->loop_, {"127.0.0.1", 0}, adopt);
  if (!listener) return unexpected(listener.error());
  resident->listener_ = std::move(*listener);
  resident->thread_ = std::thread{[&loop = resident->loop_] { loop.run(); }};

  http::Url& url = engine.target.origin.url;
  url.address = {"127.0.0.1", resident->listener_->port()};
  engine.target.origin.pool_key = url.authority = url.address.text();
  return resident;
}

Resident::~Resident() {
  if (!thread_.joinable()) return;
  loop_.post([this] {
    listener_.reset();
    server_.drain([this] { loop_.stop(); });
    server_.cancel();
  });
  thread_.join();
}

}  // namespace linegate::node
