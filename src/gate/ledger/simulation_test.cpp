// Runs the real accounts and the real store beside a plain model, through kills and power cuts.

#include <fcntl.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

#include "gate/ledger/account.hpp"
#include "gate/store/scratch_folder.hpp"
#include "gate/store/store.hpp"

namespace linegate::ledger {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t tenant_count = 4;
constexpr std::uint32_t ring_slots = 512;
constexpr Money first_credit = 20'000;
constexpr std::uint64_t output_max = 200;
constexpr std::size_t sector = 512;
const Tariff tariff{.price = {.input = 1, .cached_input = 1, .cache_write = 1, .output = 3}};

/// A request that holds credit or waits for it, with what the model expects of it.
struct Flight {
  Ask ask;
  Hold hold;
  std::optional<Wait> wait;
  std::shared_ptr<bool> woken;
  Money held = 0;
};

struct Payer {
  Money credit = first_credit;
  Money spent = 0;
  std::uint64_t requests = 0;
  std::map<std::string, Money> top_ups;
  std::optional<Account> account;
  Spender spender;
  std::vector<Flight> running;
  std::deque<Flight> line;

  [[nodiscard]] Money held() const {
    Money sum = 0;
    for (const auto& flight : running) sum += flight.held;
    return sum;
  }

  /// The most that the request can cost, once cut to the balance if it may be; nothing when it cannot be paid for.
  [[nodiscard]] std::optional<Money> need(const Ask& ask) const {
    for (auto output = ask.output_limit.value_or(output_max); output >= ask.output_limit.value_or(1); --output) {
      const Money cost = ask.input_tokens_max + 3 * output * ask.choices;
      if (cost <= credit - spent) return cost;
    }
    return {};
  }
};

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed) : random_(seed) { start(); }
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() { kill(); }

  std::map<std::string_view, int> seen;

  void step() {
    now_.wall += 5s;
    const auto id = static_cast<store::TenantId>(below(tenant_count));
    Payer& payer = payers_[id];
    const auto dice = below(10'000);
    if (dice < 4300) {
      admit(payer);
    } else if (dice < 8500) {
      settle(id);
    } else if (dice < 9300) {
      expire(payer);
    } else if (dice < 9400) {
      top_up(id);
    } else if (dice < 9900) {
      store_->drain();
    } else if (dice < 9970) {
      store_->sync();
      durable_ = store_->ring().synced();
    } else if (dice < 9990) {
      store_->fold();
      store_->trim(store::day_of(now_.wall));
      durable_ = log_.size();
    } else if (dice < 9995) {
      ring_on_disk_ = read(folder_.path / "ledger.ring");
    } else {
      crash();
    }
    follow_line(payer);
    const auto usage = payer.account->usage();
    ASSERT_TRUE(usage.spent == payer.spent && usage.held == payer.held() && usage.requests == payer.requests);
    ASSERT_TRUE(*usage.balance + usage.spent == payer.credit && usage.held <= *usage.balance);
  }

  void crash() {
    const bool power_cut = below(2) == 0;
    kill();
    if (power_cut) lose_unsynced_writes();
    start();
    const auto kept = store_->ring().last();
    ASSERT_GE(kept, power_cut ? durable_ : log_.size());
    ASSERT_LE(kept, log_.size());
    ++seen[kept < log_.size() ? "power cuts that lost charges" : power_cut ? "other power cuts" : "kills"];
    for (; log_.size() > kept; log_.pop_back()) {
      payers_[log_.back().tenant].spent -= log_.back().paid;
      payers_[log_.back().tenant].requests -= 1;
    }
    store_->read_charges(checked_ + 1, [&](const store::Charge& charge) {
      const auto& expected = log_.at(charge.sequence - 1);
      EXPECT_TRUE(charge.request.low == expected.request && charge.cost - charge.forgiven == expected.paid);
      return true;
    });
    checked_ = durable_ = kept;
    for (const auto& payer : payers_) ASSERT_EQ(payer.account->usage().spent, payer.spent);
    ASSERT_EQ(store_->warnings(), std::vector<std::string>{});
    ASSERT_EQ(store_->verify().damage, std::vector<std::string>{});
  }

 private:
  struct Logged {
    store::TenantId tenant;
    std::uint64_t request;
    Money paid;
  };

  std::uint64_t below(std::uint64_t end) { return random_() % end; }

  static std::vector<std::byte> read(const fs::path& path) {
    std::vector<std::byte> bytes(fs::file_size(path));
    store::File{path, O_RDONLY}.read(0, bytes);
    return bytes;
  }

  void start() {
    store_.emplace(folder_.path, ring_slots);
    store_->set_retention({.journal_bytes = 200'000, .daily_totals = std::chrono::days{3}});
    ring_on_disk_ = read(folder_.path / "ledger.ring");
    for (store::TenantId id = 0; id < tenant_count; ++id) {
      payers_[id].spender = {.account = &payers_[id].account.emplace(id, store_->ring()), .id = id};
      Money credit = first_credit;
      for (const auto& top_up : store_->database().top_ups(id)) credit += top_up.amount;
      payers_[id].account->set_credit(credit);
    }
    store_->database().read_usage({}, store::Day::min(), store::Day::max(), [&](const auto& key, const auto& totals) {
      payers_[key.tenant].account->restore(payers_[key.tenant].spender, key.day, totals);
    });
  }

  void kill() {
    for (auto& payer : payers_) {
      payer.line.clear();
      payer.running.clear();
    }
    store_.reset();
  }

  /// Any sector that was not synced may be old or rubbish, and a file may be cut short or be gone.
  void lose_unsynced_writes() {
    const store::File ring{folder_.path / "ledger.ring", O_WRONLY};
    for (std::size_t at = 0; at < ring_on_disk_.size(); at += sector) {
      if (below(3) == 0)
        ring.write(at, std::span{ring_on_disk_}.subspan(at, std::min(sector, ring_on_disk_.size() - at)));
    }
    for (const auto& segment : store::list_segments(folder_.path / "journal")) {
      const auto safe = segment.first > durable_ ? 0 : segment.offset_of(durable_ + 1);
      if (safe >= segment.bytes) continue;
      const store::File file{segment.path, O_WRONLY};
      for (auto at = safe; at < segment.bytes; at += sector) {
        if (below(8) == 0) file.write(at, std::vector(sector, static_cast<std::byte>(below(2) * 0x5A)));
      }
      file.truncate(below(2) == 0 ? segment.bytes : safe + below(segment.bytes - safe));
      if (safe == 0 && below(4) == 0) fs::remove(segment.path);
    }
  }

  void admit(Payer& payer) {
    if (store_->ring().last() - drained_ > ring_slots / 4) {
      store_->drain();
      drained_ = store_->ring().last();
    }
    if (payer.running.size() + payer.line.size() >= 24) return;
    Flight flight{{.input_tokens_max = 1 + below(100), .output_max = output_max, .choices = 1 + below(3)}};
    if (below(2) == 0) flight.ask.output_limit = 1 + below(100);
    flight.ask.allow(tariff);
    const auto need = payer.need(flight.ask);
    auto got = payer.account->admit(payer.spender, flight.ask, now_);
    if (!need) {
      ASSERT_EQ(std::get<Refusal>(got).reason, Refusal::Reason::insufficient_credit);
      ++seen["refusals"];
    } else if (payer.line.empty() && *need <= payer.credit - payer.spent - payer.held()) {
      run(payer, std::move(flight), std::get<Hold>(std::move(got)), *need);
    } else {
      flight.wait = std::get<Wait>(std::move(got));
      flight.woken = std::make_shared<bool>();
      flight.wait->notify([woken = flight.woken] { *woken = true; });
      payer.line.push_back(std::move(flight));
      ++seen["waits"];
    }
  }

  void run(Payer& payer, Flight flight, Hold hold, Money need) {
    ASSERT_EQ(hold.amount(), need);
    if (hold.added_limit()) ++seen["limits added"];
    flight.hold = std::move(hold);
    flight.held = need;
    payer.running.push_back(std::move(flight));
  }

  /// First come, first served.
  void follow_line(Payer& payer) {
    for (; !payer.line.empty(); payer.line.pop_front()) {
      Flight& first = payer.line.front();
      const auto need = payer.need(first.ask);
      const bool decided = !need || *need <= payer.credit - payer.spent - payer.held();
      ASSERT_EQ(*first.woken, decided);
      if (!decided) return;
      auto hold = first.wait->take();
      ASSERT_EQ(hold.has_value(), need.has_value());
      if (hold) run(payer, std::move(first), *std::move(hold), *need);
    }
  }

  Flight take_running(Payer& payer) {
    std::swap(payer.running[below(payer.running.size())], payer.running.back());
    Flight flight = std::move(payer.running.back());
    payer.running.pop_back();
    return flight;
  }

  void settle(store::TenantId id) {
    Payer& payer = payers_[id];
    if (payer.running.empty()) return;
    Flight flight = take_running(payer);
    const Tokens tokens{.input = below(flight.ask.input_tokens_max), .output = below(below(100) == 0 ? 2000 : 10)};
    const auto request = random_();
    std::move(flight.hold).settle(tariff, {.request = {.low = request}, .tokens = tokens}, now_);
    const Money paid = std::min<Money>(tokens.input + 3 * tokens.output, payer.credit - payer.spent - payer.held());
    payer.spent += paid;
    payer.requests += 1;
    log_.push_back({id, request, paid});
    ++seen["settlements"];
  }

  /// A request's time runs out, while it waits or while it holds.
  void expire(Payer& payer) {
    if (!payer.line.empty() && below(2) == 0) {
      payer.line.erase(payer.line.begin() + static_cast<std::ptrdiff_t>(below(payer.line.size())));
    } else if (!payer.running.empty()) {
      take_running(payer);
    }
    ++seen["expiries"];
  }

  void top_up(store::TenantId id) {
    Payer& payer = payers_[id];
    const bool retry = !payer.top_ups.empty() && (below(2) == 0 || payer.credit - payer.spent > first_credit);
    const auto name = std::to_string(retry ? below(payer.top_ups.size()) : payer.top_ups.size());
    if (!retry) payer.credit += payer.top_ups[name] = 1 + below(12'000);
    ASSERT_EQ(store_->database().add_top_up({id, name, payer.top_ups[name]}).has_value(), retry);
    if (retry) ++seen["retries"];
    // Reading every top-up back is slow, and each restart does it.
    payer.account->set_credit(payer.credit);
  }

  std::mt19937_64 random_;
  store::ScratchFolder folder_;
  std::optional<store::Store> store_;
  std::array<Payer, tenant_count> payers_;
  Now now_{{}, WallTime{500'000h}};
  std::vector<Logged> log_;
  std::uint64_t durable_ = 0;
  std::uint64_t drained_ = 0;
  std::uint64_t checked_ = 0;
  std::vector<std::byte> ring_on_disk_;
};

TEST(Simulation, CreditIsConservedAndNothingAppliesTwiceOverAMillionOperations) {
  const char* given = std::getenv("LINEGATE_SEED");
  const auto seed = given ? std::stoull(given) : 1;
  SCOPED_TRACE(fmt::format("LINEGATE_SEED={}", seed));
  Simulation simulation{seed};
  for (int operation = 0; operation < 1'000'000 && !HasFailure(); ++operation) simulation.step();
  simulation.crash();
  EXPECT_EQ(simulation.seen.size(), 9U);
  for (const auto& [what, count] : simulation.seen) {
    EXPECT_GE(count, 10) << what;
    RecordProperty(std::string{what}, count);
  }
}

}  // namespace
}  // namespace linegate::ledger
