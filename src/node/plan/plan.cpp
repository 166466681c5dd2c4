#include "node/plan/plan.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "fabric/protocol/envelope.hpp"
#include "gpu/telemetry.hpp"
#include "node/config/settings.hpp"
#include "node/plan/layout.hpp"

namespace linegate::node {
namespace {

namespace fs = std::filesystem;
using Kind = EngineSettings::Kind;

constexpr std::uint64_t runtime_bytes = 1 << 30;  // CUDA's context and the engine's own buffers.
constexpr std::uint64_t context_usual = 8192;

struct Card {
  unsigned index = 0;
  const CardModel* model = nullptr;
  bool has_mig_on = false;
  bool has_slices = false;
};

double gibibytes(std::uint64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

/// Of a file, with the other parts of a split GGUF; or of the tensors in a folder. 0 if it is neither.
std::uint64_t weight_bytes(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  const std::string name = path.filename();
  const auto split = name.rfind("-00001-of-");
  if (!is_folder && split == std::string::npos) return fs::is_regular_file(path, error) ? fs::file_size(path) : 0;
  std::uint64_t bytes = 0;
  std::uint64_t older_bytes = 0;
  for (const auto& entry : fs::directory_iterator{is_folder ? path : path.parent_path(), error}) {
    if (!entry.is_regular_file(error)) continue;
    const std::string other = entry.path().filename();
    if (is_folder ? other.ends_with(".safetensors") : other.starts_with(name.substr(0, split + 1) + "0")) {
      bytes += entry.file_size();
    }
    if (other.ends_with(".bin")) older_bytes += entry.file_size();
  }
  return bytes > 0 ? bytes : older_bytes;
}

/// Nothing if its weights are not here to be measured.
std::optional<std::uint64_t> need_of(const EngineSettings& engine) {
  if (engine.gpu_memory) return engine.gpu_memory;
  const std::uint64_t base = fs::path{engine.weights}.is_absolute() ? weight_bytes(engine.weights) : 0;
  if (base == 0) return {};
  std::uint64_t largest_adapter = 0;
  for (const auto& adapter : engine.adapters) largest_adapter = std::max(largest_adapter, weight_bytes(adapter.path));
  const std::uint64_t tokens = engine.kv_tokens.value_or(engine.context.value_or(context_usual));
  const std::uint64_t bytes =
      base + largest_adapter * engine.adapters_loaded_max + tokens * protocol::token_bytes_usual + runtime_bytes;
  // vLLM leaves a tenth of its device alone.
  return engine.kind == Kind::vllm ? bytes / 9 * 10 : bytes;
}

Expected<std::vector<Card>> cards_for(const PlanAsk& ask) {
  std::vector<Card> cards;
  if (!ask.card.empty()) {
    const auto model =
        std::ranges::find_if(card_models(), [&](const auto& one) { return same_letters(one.name, ask.card); });
    for (unsigned index = 0; index < ask.count && model != card_models().end(); ++index)
      cards.push_back({index, &*model});
    return cards;
  }
  const gpu::Telemetry telemetry;
  for (const auto& card : telemetry.cards()) {
    if (const auto* model = find_card_model(card.name, card.memory.value_or(gpu::MemoryUse{}).total_bytes)) {
      cards.push_back({card.index, model, card.mig_enabled.value_or(false), !card.slices.empty()});
    }
  }
  if (!cards.empty()) return cards;
  return failure(
      "this machine has no card whose MIG profiles are known{}; to plan for another, add --card with one of {}",
      telemetry.absence().empty() ? "" : fmt::format(" ({})", telemetry.absence()), fmt::join(card_names(), ", "));
}

std::string commands_for(const Card& card, std::vector<Placement> slices) {
  if (slices.empty()) return {};
  std::string text;
  if (card.has_slices) text += fmt::format("  nvidia-smi mig -i {0} -dci\n  nvidia-smi mig -i {0} -dgi\n", card.index);
  if (slices.front().profile == &card.model->profiles.back()) {
    return card.has_mig_on ? text + fmt::format("  nvidia-smi -i {} -mig 0\n", card.index) : text;
  }
  if (!card.has_mig_on) text += fmt::format("  nvidia-smi -i {} -mig 1\n", card.index);
  std::ranges::sort(slices, {}, &Placement::start);
  std::vector<std::string> words;
  words.reserve(slices.size());
  for (const auto& slice : slices) words.push_back(fmt::format("{}:{}", slice.profile->name, slice.start));
  return text + fmt::format("  nvidia-smi mig -i {} -cgi {} -C\n", card.index, fmt::join(words, ","));
}

Plan describe(const std::vector<const EngineSettings*>& engines, const std::vector<std::uint64_t>& needs,
              const std::vector<Card>& cards) {
  std::vector<const CardModel*> models;
  models.reserve(cards.size());
  for (const Card& card : cards) models.push_back(card.model);
  const auto layout = lay_out(needs, models);

  std::size_t width = 6;
  for (const auto* engine : engines) width = std::max(width, engine->name.size());
  std::string text =
      fmt::format("{:{}}  Line  {:>9}{}\n", "Engine", width, "Needs", layout ? "  Card           Slice" : "");
  for (std::size_t i = 0; i < engines.size(); ++i) {
    text += fmt::format("{:{}}  {:4}  {:5.1f} GiB", engines[i]->name, width, engines[i]->line, gibibytes(needs[i]));
    if (layout) {
      const auto& [index, profile, start] = (*layout)[i];
      const Card& card = cards[index];
      text += fmt::format(
          "  {:<2} {:10}  {}", card.index, card.model->name,
          profile == &card.model->profiles.back() ? "the whole card" : fmt::format("{} at {}", profile->name, start));
    }
    text += "\n";
  }
  if (!layout) {
    return {text +
            fmt::format("\nThese do not fit on {} x {} with a slice for each. An engine that needs several cards "
                        "takes them whole, by \"partition: {{gpu: [UUID, UUID]}}\".\n",
                        cards.size(), cards.front().model->name)};
  }

  std::string commands;
  for (std::size_t index = 0; index < cards.size(); ++index) {
    std::vector<Placement> slices;
    std::ranges::copy_if(*layout, std::back_inserter(slices), [&](const auto& one) { return one.card == index; });
    commands += commands_for(cards[index], std::move(slices));
  }
  if (!commands.empty()) text += "\nAs root, with nothing running on those cards:\n\n" + commands;
  return {text + "\nThen give each engine \"partition: {gpu: UUID}\", from `nvidia-smi -L`.\n", true};
}

}  // namespace

std::vector<std::string> card_names() {
  std::vector<std::string> names;
  for (const CardModel& model : card_models()) names.push_back(model.name);
  return names;
}

Expected<Plan> plan_file(const fs::path& file, const PlanAsk& ask) {
  const auto settings = files::read_settings(files::Setting::load(file), [](const files::Setting& root) {
    return read_settings(root["node"] ? root["node"] : root, Use::plan);
  });
  if (!settings) return unexpected(settings.error());
  auto cards = cards_for(ask);
  if (!cards) return unexpected(cards.error());

  std::vector<const EngineSettings*> engines;
  std::vector<std::uint64_t> needs;
  for (const EngineSettings& engine : settings->engines) {
    const Partition& partition = engine.partition;
    const bool runs_on_cores = !partition.cores.empty() && partition.gpus.empty();
    const bool is_opaque = engine.kind != Kind::llama && engine.kind != Kind::vllm;
    if (!engine.gpu_memory && (runs_on_cores || is_opaque)) continue;
    const auto need = need_of(engine);
    if (!need) {
      return failure(R"({}: the weights of engine "{}" are not here to be measured; add "gpu_memory: 20GiB" to it)",
                     file.string(), engine.name);
    }
    engines.push_back(&engine);
    needs.push_back(*need);
  }
  if (engines.empty())
    return failure(R"({}: no engine asks for a GPU; add "gpu_memory" to those that do)", file.string());
  return describe(engines, needs, *cards);
}

}  // namespace linegate::node
