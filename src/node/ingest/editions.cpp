#include "node/ingest/editions.hpp"

#include <algorithm>
#include <atomic>

namespace linegate::ingest {
namespace {

constexpr std::size_t shelves_max = 4;
constexpr Duration patience = 5s;
constexpr Duration look_period = 10ms;

std::shared_ptr<const watchdog::Edition> open(const flow::Pack& sent) {
  auto pack = classify::Pack::parse(sent.bytes);
  if (!pack || sent.unicode != watchdog::unicode_version() || watchdog::rule_of(*pack) != sent.rule) return nullptr;
  return std::make_shared<watchdog::Edition>(std::move(*pack), false);
}

}  // namespace

struct Editions::Shelf {
  std::string id;
  Instant deadline;  // For the gate's answer. It is asked again after that.
  enum class State : std::uint8_t { asked, sent, opening, ready };
  std::atomic<State> state = State::asked;
  flow::Pack sent;
  std::shared_ptr<const watchdog::Edition> edition;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): the coroutine keeps them.
loop::Task<std::shared_ptr<const watchdog::Edition>> Editions::get(loop::Waiter& waiter, std::string id,
                                                                   std::function<bool()> ask) {
  using State = Shelf::State;
  const loop::Loop& loop = waiter.loop();
  std::shared_ptr<Shelf> shelf;
  {
    const std::scoped_lock lock{mutex_};
    std::erase_if(shelves_, [&](const auto& one) { return one->state == State::asked && one->deadline < loop.now(); });
    if (const auto found = std::ranges::find(shelves_, id, &Shelf::id); found != shelves_.end()) {
      shelf = *found;
    } else if (ask()) {
      if (shelves_.size() == shelves_max) shelves_.pop_front();
      shelf = shelves_.emplace_back(std::make_shared<Shelf>(id, loop.now() + patience));
    }
  }
  if (!shelf) co_return nullptr;
  for (const Instant deadline = loop.now() + patience; shelf->state != State::ready;) {
    if (State sent = State::sent; shelf->state.compare_exchange_strong(sent, State::opening)) {
      co_await waiter.beside([&] { shelf->edition = open(std::exchange(shelf->sent, {})); });
      shelf->state = State::ready;
    } else if (loop.now() >= deadline || co_await waiter.sleep_until(loop.now() + look_period) != loop::Io::ok) {
      co_return nullptr;
    }
  }
  co_return shelf->edition;
}

void Editions::take(flow::Pack pack) {
  const std::scoped_lock lock{mutex_};
  const auto found = std::ranges::find(shelves_, pack.id, &Shelf::id);
  if (found == shelves_.end() || (*found)->state != Shelf::State::asked) return;
  (*found)->sent = std::move(pack);
  (*found)->state = Shelf::State::sent;
}

}  // namespace linegate::ingest
