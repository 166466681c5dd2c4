#include "node/embed/batcher.hpp"

#include <pthread.h>

#include <algorithm>

#include "node/embed/numbers.hpp"

namespace linegate::node {
namespace {

template <class T>
std::span<T> take_front(std::span<T>& from, std::size_t count) {
  return std::exchange(from, from.subspan(count)).first(count);
}

}  // namespace

Batcher::Batcher(const Embedder& embedder, std::size_t threads, const std::vector<unsigned>& cores)
    : embedder_(embedder) {
  cpu_set_t set{};
  for (const unsigned core : cores) CPU_SET(core, &set);
  while (threads_.size() < threads) {
    auto& thread = threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    if (!cores.empty()) pthread_setaffinity_np(thread.native_handle(), sizeof set, &set);
  }
}

loop::Task<Expected<void>> Batcher::encode(loop::Waiter& waiter, std::span<const std::uint32_t> tokens,
                                           std::span<const std::uint32_t> lengths, std::span<float> means) {
  const auto job = std::make_shared<Job>(tokens, lengths, means, waiter.waker());
  std::unique_lock lock{mutex_};
  line_.push_back(job);
  has_work_.notify_all();
  while (job->result && (!job->lengths.empty() || job->running > 0)) {
    lock.unlock();
    const loop::Io woken = co_await waiter.wait(Instant::max());
    lock.lock();
    if (woken != loop::Io::ok) job->result = failure("the request was cancelled");
  }
  job->is_abandoned = true;
  line_.remove(job);
  co_return job->result;
}

void Batcher::work(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  while (has_work_.wait(lock, stop, [this] { return !line_.empty(); })) {
    Numbers<std::uint32_t> tokens;
    std::vector<std::uint32_t> lengths;
    std::vector<std::pair<std::shared_ptr<Job>, std::span<float>>> owners;
    while (!line_.empty() && tokens.size() < embedder_.batch_tokens && lengths.size() < embedder_.batch_sequences) {
      Job& job = *owners.emplace_back(line_.front(), take_front(line_.front()->means, embedder_.dimensions)).first;
      lengths.push_back(take_front(job.lengths, 1)[0]);
      tokens.append(take_front(job.tokens, lengths.back()));
      ++job.running;
      job.lengths.empty() ? line_.pop_front() : line_.splice(line_.end(), line_, line_.begin());
    }

    lock.unlock();
    Numbers<float> means;
    means.extend(lengths.size() * embedder_.dimensions);
    const Expected<void> result = embedder_.encode(tokens.all(), lengths, means.all());
    lock.lock();

    for (auto rest = means.all(); const auto& [job, place] : owners) {
      const auto mean = take_front(rest, embedder_.dimensions);
      if (job->is_abandoned) continue;
      if (!result) job->result = result;
      std::ranges::copy(mean, place.begin());
      if (--job->running == 0 && (job->lengths.empty() || !result)) job->wake();
    }
  }
}

}  // namespace linegate::node
