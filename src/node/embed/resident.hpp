#pragma once

#include <memory>

#include "common/http/server.hpp"
#include "common/loop/network.hpp"
#include "node/config/settings.hpp"
#include "node/embed/front.hpp"

namespace linegate::node {

/// An embedder that runs inside the node. It listens on loopback, under a key of its own, so that the node reaches it
/// as it does any engine.
class Resident {
 public:
  /// Sets `engine.target`.
  [[nodiscard]] static Expected<std::unique_ptr<Resident>> start(Embedder embedder, std::size_t threads,
                                                                 EngineSettings& engine);
  Resident(Embedder embedder, std::size_t threads, const EngineSettings& engine);
  ~Resident();

 private:
  loop::Loop loop_;
  Embedder embedder_;
  Batcher batcher_;
  EmbeddingsFront front_;
  http::Server server_{loop_, front_};
  std::unique_ptr<loop::Listener> listener_;
  std::thread thread_;
};

}  // namespace linegate::node
