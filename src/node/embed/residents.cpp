#include "node/embed/residents.hpp"

#include <spdlog/spdlog.h>

#include "common/serving/process.hpp"
#include "node/pool/card_memory.hpp"

namespace linegate::node {

Expected<Residents> start_residents(Settings& settings) {
  Residents residents{host_memory()};
  CardMemory* card = nullptr;
  if (!settings.pool_gpu.empty()) {
    auto opened = CardMemory::open(settings.pool_gpu, settings.ceiling);
    if (!opened) return unexpected(opened.error());
    card = opened->get();
    residents.memory = std::move(*opened);
  }
  const auto set_aside = [&](std::uint64_t bytes) { return card->set_aside(bytes); };
  for (EngineSettings& engine : settings.engines) {
    if (engine.kind != EngineSettings::Kind::embeddings) continue;
    const auto& cores = engine.partition.cores;
    const std::size_t threads = card ? 1 : cores.empty() ? serving::usable_cores().size() : cores.size();
    auto resident = (card ? load_on_card(engine.weights, card->device(), set_aside) : load_on_cpu(engine.weights))
                        .and_then([&](Embedder loaded) { return Resident::start(std::move(loaded), threads, engine); });
    if (!resident) return failure(R"(engine "{}" did not start: {})", engine.name, resident.error());
    residents.engines.push_back(std::move(*resident));
    spdlog::info(R"(engine "{}" uses {})", engine.name, card ? settings.pool_gpu : "the CPU");
  }
  return residents;
}

}  // namespace linegate::node
