#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fabric/dialect/patch.hpp"
#include "node/config/settings.hpp"
#include "node/engines/keeper.hpp"

/// All that differs between kinds of engine. None of it talks to one.
namespace linegate::node::driver {

struct Start {
  Launch launch;
  relay::Target target;  // Its path is the one that /v1 lies under.
};

/// The command line, with a new key and a new place to listen: a socket in a private folder, unless a command asks for
/// a port. Not for `url`.
[[nodiscard]] Expected<Start> prepare(const EngineSettings& engine);

struct Post {
  std::string_view path;
  std::string body;
};

/// For llama-server with adapters: stops it applying any that a request did not choose.
[[nodiscard]] std::optional<Post> settle_adapters(const EngineSettings& engine);
/// Runs the model once.
[[nodiscard]] Post warm_up(const EngineSettings& engine);
/// For vLLM.
[[nodiscard]] Post load(const AdapterSettings& adapter);
[[nodiscard]] Post unload(const AdapterSettings& adapter);

/// The page that tells the size of the key-value cache, or nothing; and that size in tokens, if the page has it.
[[nodiscard]] std::string_view capacity_page(const EngineSettings& engine) noexcept;
[[nodiscard]] std::optional<std::uint64_t> read_capacity(const EngineSettings& engine, std::string_view page);

/// False if the engine has adapters and would not heed the choice among them in this API.
[[nodiscard]] bool can_serve(const EngineSettings& engine, dialect::Endpoint endpoint) noexcept;
/// Aims a body at the base model or at one adapter, whatever `model` it names. `escaped_model` is `engine.model` as
/// the inside of a JSON string, and outlives the patch.
void aim(const EngineSettings& engine, std::string_view escaped_model, std::optional<std::size_t> adapter,
         dialect::Patch& patch);

}  // namespace linegate::node::driver
