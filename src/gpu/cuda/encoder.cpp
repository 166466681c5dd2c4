#include "gpu/cuda/encoder.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "gpu/cuda/weights.hpp"

namespace linegate::gpu {
namespace {

// A small batch is rounded up to a power of two of rows, and runs as one graph in place of about 45 launches.
constexpr unsigned graph_rows_min = 16;
constexpr unsigned graph_rows_max = 1024;
constexpr unsigned graph_sequences = 16;

/// Where a batch of at most this many rows and sequences keeps things, in bytes from the start of the workspace.
/// The plan (tokens, sequences, tiles) comes first, and has the same layout in pinned memory.
struct Layout {
  Layout(unsigned its_rows, unsigned its_sequences, const Weights& weights)
      : rows(its_rows),
        sequences(its_sequences),
        tiles(rows / Tile::rows + sequences),
        sequences_at(after(0, rows * sizeof(Token))),
        tiles_at(after(sequences_at, sequences * sizeof(Sequence))),
        plan_bytes(after(tiles_at, tiles * sizeof(Tile))),
        states_at(after(plan_bytes, Multiplier::scratch_bytes)),
        wide_at(after(states_at, sizeof(__half) * rows * weights.width)),
        bytes(after(wide_at, sizeof(__half) * rows * weights.widest)),
        means_bytes(sizeof(float) * sequences * weights.width) {}

  static std::size_t after(std::size_t at, std::size_t size) noexcept { return (at + size + 255) / 256 * 256; }

  unsigned rows, sequences, tiles;
  std::size_t sequences_at, tiles_at, plan_bytes, states_at, wide_at, bytes, means_bytes;
};

class CudaEncoder final : public Encoder {
 public:
  CudaEncoder(int ordinal, const Model& model) : ordinal_(ordinal), weights_(model, stream_.get()) {}

  [[nodiscard]] std::uint64_t workspace_bytes() const noexcept override { return largest_.bytes; }

  void start(char* workspace) override {
    check(cudaSetDevice(ordinal_), "choose the device");
    workspace_ = workspace;
    std::memset(plan_.get(), 0, largest_.plan_bytes);
    scrub_on_device(workspace_, largest_.bytes, stream_.get());
    // cuBLASLt loads a kernel when it first needs it, which should not be inside a recording.
    queue({graph_rows_min, graph_sequences, weights_});
    finish(stream_.get());
    for (unsigned rows = graph_rows_min; rows <= graph_rows_max; rows *= 2) record({rows, graph_sequences, weights_});
  }

  void encode(std::span<const std::uint32_t> tokens, std::span<const std::uint32_t> lengths,
              std::span<float> means) override {
    check_batch(tokens, lengths, means);
    check(cudaSetDevice(ordinal_), "choose the device");
    const auto rows = static_cast<unsigned>(tokens.size());
    const auto graph = lengths.size() <= graph_sequences ? graphs_.lower_bound(rows) : graphs_.end();
    const Layout layout = graph != graphs_.end() ? Layout{graph->first, graph_sequences, weights_}
                                                 : Layout{rows, static_cast<unsigned>(lengths.size()), weights_};
    const ScrubAtExit plan{stream_.get(), plan_.get(), layout.plan_bytes};
    const ScrubAtExit result{stream_.get(), means_.get(), layout.means_bytes};
    write_plan(tokens, lengths, layout);
    try {
      graph != graphs_.end() ? check(cudaGraphLaunch(graph->second.get(), stream_.get()), "launch a graph")
                             : queue(layout);
    } catch (const Failure&) {
      scrub_on_device(workspace_, layout.bytes, stream_.get());
      throw;
    }
    finish(stream_.get());
    std::memcpy(means.data(), means_.get(), means.size_bytes());
  }

 private:
  void check_batch(std::span<const std::uint32_t> tokens, std::span<const std::uint32_t> lengths,
                   std::span<float> means) const {
    const auto fits = [&](std::uint32_t length) { return length > 0 && length <= weights_.position_count; };
    if (lengths.empty() || lengths.size() > sequences_max || tokens.size() > tokens_max ||
        !std::ranges::all_of(lengths, fits) || means.size() != lengths.size() * weights_.width ||
        std::reduce(lengths.begin(), lengths.end(), std::size_t{0}) != tokens.size() ||
        std::ranges::max(tokens) >= weights_.word_count) {
      throw Failure{"the batch is empty, too large, or has a length or a token that the model lacks"};
    }
  }

  /// The plan's memory is all zeros between batches, which marks the places that this one does not use.
  void write_plan(std::span<const std::uint32_t> ids, std::span<const std::uint32_t> lengths, const Layout& layout) {
    auto* token = reinterpret_cast<Token*>(plan_.get());
    auto* sequence = reinterpret_cast<Sequence*>(plan_.get() + layout.sequences_at);
    auto* tile = reinterpret_cast<Tile*>(plan_.get() + layout.tiles_at);
    std::uint32_t start = 0;
    for (const std::uint32_t length : lengths) {
      *sequence++ = {start, length};
      for (std::uint32_t first = 0; first < length; first += Tile::rows) *tile++ = {{start, length}, first};
      for (std::uint32_t position = 0; position < length; ++position) *token++ = {ids[start++], position};
    }
  }

  /// The whole pass, from the plan in pinned memory to the means in pinned memory and a scrubbed workspace.
  void queue(const Layout& layout) const {
    using enum Multiplier::Ending;
    cudaStream_t stream = stream_.get();
    const States states{reinterpret_cast<__half*>(workspace_ + layout.states_at), layout.rows, weights_.width};
    auto* wide = reinterpret_cast<__half*>(workspace_ + layout.wide_at);
    const States attended{wide + std::size_t{3} * layout.rows * weights_.width, layout.rows, weights_.width};
    const auto apply = [&](const Linear& linear, const __half* input, Multiplier::Ending ending, __half* output) {
      multiplier_.apply(linear, input, layout.rows, ending, output, workspace_ + layout.plan_bytes, stream);
    };

    copy(workspace_, plan_.get(), layout.plan_bytes, stream);
    embed(reinterpret_cast<Token*>(workspace_), weights_.words, weights_.positions, weights_.embedding_norm, states,
          stream);
    for (const Weights::Layer& layer : weights_.layers) {
      apply(layer.projection, states.values, store, wide);
      attend(wide, reinterpret_cast<Tile*>(workspace_ + layout.tiles_at), layout.tiles, attended, stream);
      apply(layer.mixing, attended.values, add_to_output, states.values);
      normalise(states, layer.mixing_norm, stream);
      apply(layer.widening, states.values, store_gelu, wide);
      apply(layer.narrowing, wide, add_to_output, states.values);
      normalise(states, layer.narrowing_norm, stream);
    }
    average(states, reinterpret_cast<Sequence*>(workspace_ + layout.sequences_at), layout.sequences,
            reinterpret_cast<float*>(wide), stream);
    copy(means_.get(), wide, layout.means_bytes, stream);
    scrub_on_device(workspace_, layout.bytes, stream);
  }

  void record(const Layout& layout) {
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "record a graph");
    queue(layout);
    cudaGraph_t recorded = nullptr;
    check(cudaStreamEndCapture(stream_.get(), &recorded), "record a graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner{recorded};
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiate(&graph, recorded, 0), "prepare a graph");
    graphs_[layout.rows].reset(graph);
  }

  int ordinal_;
  Stream stream_ = make_stream();
  Weights weights_;
  Multiplier multiplier_;
  Layout largest_{tokens_max, sequences_max, weights_};
  Pinned plan_ = make_pinned(largest_.plan_bytes);
  Pinned means_ = make_pinned(largest_.means_bytes);
  char* workspace_ = nullptr;
  std::map<unsigned, Owned<cudaGraphExec_t, cudaGraphExecDestroy>> graphs_;  // By their rows.
};

}  // namespace

std::unique_ptr<Encoder> make_encoder(int ordinal, const Model& model) {
  check(cudaSetDevice(ordinal), "choose the device");
  return std::make_unique<CudaEncoder>(ordinal, model);
}

}  // namespace linegate::gpu
