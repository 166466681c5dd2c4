#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "common/loop/waiter.hpp"
#include "node/embed/embedder.hpp"

namespace linegate::node {

/// Gives an embedder's threads batches made of whatever is waiting. Nothing waits for a batch to fill, and requests
/// take turns by the sequence, so a large one does not hold up a small one.
class Batcher {
 public:
  /// The threads run on `cores`, or anywhere if that is empty.
  Batcher(const Embedder& embedder, std::size_t threads, const std::vector<unsigned>& cores);

  /// As `Embedder::encode`. If the waiter is cancelled it ends early, with a failure.
  loop::Task<Expected<void>> encode(loop::Waiter& waiter, std::span<const std::uint32_t> tokens,
                                    std::span<const std::uint32_t> lengths, std::span<float> means);

 private:
  /// Its spans shrink as its sequences are taken.
  struct Job {
    std::span<const std::uint32_t> tokens;
    std::span<const std::uint32_t> lengths;
    std::span<float> means;
    std::function<void()> wake;
    bool is_abandoned = false;
    std::size_t running = 0;
    Expected<void> result;
  };

  void work(const std::stop_token& stop);

  const Embedder& embedder_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::list<std::shared_ptr<Job>> line_;
  std::vector<std::jthread> threads_;
};

}  // namespace linegate::node
