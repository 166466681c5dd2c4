#include "gpu/stand_in/card.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "gpu/reference_test.hpp"
#include "node/embed/embedder.hpp"
#include "node/pool/card_memory.hpp"

namespace linegate::node {
namespace {

namespace fs = std::filesystem;

/// A model's folder, as Hugging Face's libraries write one.
class OnCard : public testing::Test {
 protected:
  OnCard() {
    fs::create_directories(folder);
    std::ofstream{folder / "vocab.txt"} << "[PAD]\n[UNK]\n[CLS]\n[SEP]\nword\n";
    std::ofstream{folder / "tokenizer_config.json"} << "{}";
    std::ofstream{folder / "config.json"} << R"({"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1,
      "layer_norm_eps": 1e-12, "max_position_embeddings": 512})";

    std::vector<std::string> entries;
    std::string data;
    const auto add = [&](const std::string& name, std::span<const float> values) {
      entries.push_back(fmt::format(R"("{}":{{"dtype":"F32","data_offsets":[{},{}]}})", name, data.size(),
                                    data.size() + values.size_bytes()));
      data.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    };
    const auto add_both = [&](const std::string& name, const gpu::Model::Affine& affine) {
      add(name + ".weight", affine.weight);
      add(name + ".bias", affine.bias);
    };
    add("embeddings.word_embeddings.weight", model.words);
    add("embeddings.position_embeddings.weight", model.positions);
    add("embeddings.token_type_embeddings.weight", model.token_types);
    add_both("embeddings.LayerNorm", model.embedding_norm);
    add_both("encoder.layer.0.attention.self.query", model.layers[0].query);
    add_both("encoder.layer.0.attention.self.key", model.layers[0].key);
    add_both("encoder.layer.0.attention.self.value", model.layers[0].value);
    add_both("encoder.layer.0.attention.output.dense", model.layers[0].mixing);
    add_both("encoder.layer.0.attention.output.LayerNorm", model.layers[0].mixing_norm);
    add_both("encoder.layer.0.intermediate.dense", model.layers[0].widening);
    add_both("encoder.layer.0.output.dense", model.layers[0].narrowing);
    add_both("encoder.layer.0.output.LayerNorm", model.layers[0].narrowing_norm);
    const std::string header = fmt::format("{{{}}}", fmt::join(entries, ","));
    const std::uint64_t size = header.size();
    std::ofstream{weights}.write(reinterpret_cast<const char*>(&size), sizeof size) << header << data;
  }
  ~OnCard() override { fs::remove_all(folder); }

  Expected<Embedder> load(std::uint64_t ceiling) {
    card = CardMemory::open(gpu::card::uuid, ceiling).value();
    return load_on_card(folder, card->device(), [&](std::uint64_t bytes) { return card->set_aside(bytes); });
  }

  const gpu::RandomModel random{64, 1};
  const gpu::Model& model = random.model;
  const fs::path folder = fs::temp_directory_path() / fmt::format("linegate-model-{}", getpid());
  const fs::path weights = folder / "model.safetensors";
  std::unique_ptr<CardMemory> card;
};

TEST_F(OnCard, SafetensorsGiveTheReferenceAndTheWorkspaceComesFromUnderTheCeiling) {
  const Embedder embedder = load(32 << 20).value();
  const std::vector<std::uint32_t> tokens{2, 4, 9, 3};
  std::vector<float> mean(embedder.dimensions);
  ASSERT_TRUE(embedder.encode(tokens, std::vector<std::uint32_t>{4}, mean));
  for (std::size_t i = 0; const float expected : gpu::reference::mean_of(model, tokens))
    EXPECT_NEAR(mean[i++], expected, 0.012);

  EXPECT_LT(card->capacity(), 12U << 20);
  EXPECT_EQ(card->used(), 0U);
  EXPECT_EQ(card->allocate(card->capacity(), card->capacity()), nullptr);
}

TEST_F(OnCard, ASmallPoolAndACutFileAreNamed) {
  EXPECT_TRUE(load(16 << 20).error().contains("no room"));
  fs::resize_file(weights, fs::file_size(weights) - 1);
  EXPECT_TRUE(load(32 << 20).error().contains("does not hold all of encoder.layer.0.output.LayerNorm.bias"));
  fs::resize_file(weights, 100);
  EXPECT_TRUE(load(32 << 20).error().contains("cut short"));
}

}  // namespace
}  // namespace linegate::node
