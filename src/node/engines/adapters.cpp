#include "node/engines/adapters.hpp"

#include <algorithm>
#include <tuple>

namespace linegate::node {

Adapters::Adapters(std::size_t count, std::size_t loaded_max, std::function<void()> wake)
    : loaded_max_(loaded_max), wake_(std::move(wake)), entries_(count) {
  forget({});
}

void Adapters::Release::operator()(Adapters* adapters) const noexcept {
  const std::lock_guard guard{adapters->mutex_};
  Entry& entry = adapters->entries_[adapter];
  if (--entry.users == 0 && std::ranges::contains(adapters->entries_, State::leaving, &Entry::state)) adapters->wake_();
}

loop::Task<Expected<Adapters::Use>> Adapters::use(loop::Waiter& waiter, std::size_t adapter, Instant deadline) {
  std::unique_lock guard{mutex_};
  Entry& entry = entries_[adapter];
  entry.used_at = ++clock_;
  if (entry.state == State::loaded) {
    ++entry.users;
    guard.unlock();
    co_return Use{this, {adapter}};
  }
  Place place{clock_, waiter.waker()};
  const auto in_line = entry.line.insert(entry.line.end(), &place);
  wake_();
  for (auto io = loop::Io::ok; !place.result && io == loop::Io::ok; guard.lock()) {
    guard.unlock();
    io = co_await waiter.wait(deadline);
  }
  if (!place.result) {
    entry.line.erase(in_line);
    wake_();
  }
  guard.unlock();
  co_return place.result.value_or(unexpected(std::string{})).map([&] { return Use{this, {adapter}}; });
}

void Adapters::expect(std::size_t adapter) {
  const std::lock_guard guard{mutex_};
  Entry& entry = entries_[adapter];
  entry.used_at = ++clock_;
  entry.expected = entry.state == State::absent;
  if (entry.expected) wake_();
}

std::optional<Adapters::Step> Adapters::next() {
  const std::lock_guard guard{mutex_};
  const auto step = [&](auto entry, bool loads) {
    return Step{static_cast<std::size_t>(entry - entries_.begin()), loads};
  };
  if (const auto leaving = std::ranges::find(entries_, State::leaving, &Entry::state); leaving != entries_.end()) {
    if (leaving->users == 0) return step(leaving, false);
    // Its requests may run for minutes, so it stays after all if another falls idle, or nobody needs its place now.
    const auto is_idle = [](const Entry& entry) { return entry.state == State::loaded && entry.users == 0; };
    const auto is_awaited = [](const Entry& entry) { return entry.state == State::absent && !entry.line.empty(); };
    if (std::ranges::none_of(entries_, is_idle) && std::ranges::any_of(entries_, is_awaited)) return {};
    leaving->state = State::loaded;
    answer(*leaving, {});
  }

  const auto wanted = std::ranges::min_element(entries_, {}, [](const Entry& entry) {
    return std::pair{entry.line.empty() ? UINT64_MAX : entry.line.front()->since, !entry.expected};
  });
  if (wanted == entries_.end() || (wanted->line.empty() && !wanted->expected)) return {};
  if (std::cmp_less(std::ranges::count(entries_, State::loaded, &Entry::state), loaded_max_)) return step(wanted, true);

  const auto victim = std::ranges::min_element(entries_, {}, [](const Entry& entry) {
    return std::tuple{entry.state != State::loaded, entry.users > 0, entry.used_at};
  });
  if (wanted->line.empty() && (victim->users > 0 || victim->used_at > wanted->used_at)) {
    for (Entry& entry : entries_) entry.expected = false;
    return {};
  }
  // It takes no new request from now on, or steady traffic could keep the wanted one out for ever.
  victim->state = State::leaving;
  return victim->users == 0 ? std::optional{step(victim, false)} : std::nullopt;
}

void Adapters::answer(Entry& entry, const Expected<void>& result) {
  for (Place* place : std::exchange(entry.line, {})) {
    entry.users += result.has_value();
    place->result = result;
    place->wake();
  }
}

void Adapters::finish(Step step, const Expected<void>& result) {
  const std::lock_guard guard{mutex_};
  Entry& entry = entries_[step.adapter];
  entry.state = step.loads && result ? State::loaded : State::absent;
  entry.expected = false;
  if (step.loads) answer(entry, result);
}

void Adapters::forget(std::string_view why) {
  const std::lock_guard guard{mutex_};
  std::vector<Entry*> by_recency;
  for (Entry& entry : entries_) {
    entry.state = State::absent;
    answer(entry, unexpected(std::string{why}));
    by_recency.push_back(&entry);
  }
  std::ranges::stable_sort(by_recency, std::greater{}, &Entry::used_at);
  for (std::size_t rank = 0; rank < by_recency.size(); ++rank) by_recency[rank]->expected = rank < loaded_max_;
}

bool Adapters::is_loaded(std::size_t adapter) const {
  const std::lock_guard guard{mutex_};
  return entries_[adapter].state != State::absent;
}

}  // namespace linegate::node
