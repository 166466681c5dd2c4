#include "gate/tenants/tenants.hpp"

#include <gtest/gtest.h>

#include <semaphore>
#include <thread>

#include "gate/store/scratch_folder.hpp"
#include "gate/tenants/registry.hpp"

namespace {
// Atomic, since GCC assumes that operator new changes nothing that the program can see.
thread_local std::atomic<std::size_t> allocations;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes) { return operator new(bytes, std::nothrow); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }

namespace linegate::tenants {
namespace {

constexpr std::string_view key = "acme-key-0123456789";
const ledger::Now now{Instant{1h}, std::chrono::system_clock::now()};

/// A token costs 1.
Expected<Settings> read(std::string_view tenants, std::string_view backend = "price: {input: 1e6, output: 1e6}") {
  const auto yaml = fmt::format("backends: {{main: {{{}}}}}\ntenants: {{{}}}", backend, tenants);
  return files::read_settings(files::Setting::parse(yaml, "gate.yaml"), [](const files::Setting& root) {
    auto settings = read_settings(root, {"main", "auto"});
    read_backend(root["backends"]["main"], Line::b, "real", settings);
    return settings;
  });
}

std::string acme(std::string_view settings, std::string_view agent = "") {
  return fmt::format("acme: {{agents: {{bot: {{key: {}, {}}}}}, {}}}", key, agent, settings);
}

TEST(Settings, AMistakeNamesItsPlaceAndItsFix) {
  const std::vector<std::pair<Expected<Settings>, std::string_view>> cases{
      {read(acme("credit: -1")), "gate.yaml:2: tenants.acme.credit must be an amount"},
      {read(acme("credit: '1,000'")), "no currency sign or commas"},
      {read(acme("credti: 5")), "did you mean \"credit\""},
      {read(acme("weight: .nan")), "weight must be from"},
      {read(acme("models: [mian]")), "did you mean \"main\""},
      {read(acme("limits: {concurrency: 0}")), "whole number from 1"},
      {read(acme("", "key_sha256: ab")), "and not both"},
      {read("a: {agents: {b: {key: short}}}"), "has 5 characters and needs 16"},
      {read(acme("") + fmt::format(", b: {{agents: {{c: {{key: {}}}}}}}", key)), "same key as tenants.acme.agents.bot"},
      {read(acme("credit: 5"), ""), "gate.yaml:1: backends.main needs a price"},
      {read(acme("", "budget: {day: 1}"), ""), "needs a price"},
      {read("", "price: {input: 1e-7, output: 1}"), "price of a million tokens"},
  };
  for (const auto& [result, message] : cases) {
    ASSERT_FALSE(result) << message;
    EXPECT_TRUE(result.error().contains(message)) << result.error();
  }
  EXPECT_TRUE(read(acme("learning: off, retention: none"), ""));
}

struct Gate : testing::Test {
  store::ScratchFolder folder;
  std::unique_ptr<Tenants> tenants;

  void start(std::string_view settings) {
    tenants.reset();
    tenants = Tenants::open(folder.path, read(settings).value(), [](auto line) { ADD_FAILURE() << line; }).value();
  }
  Agent* agent(std::string_view its_key = key, Duration later = {}) const {
    return tenants->authenticate(its_key, now.wall + later);
  }
  ledger::Admission admit(std::uint64_t tokens) const {
    return agent()->admit({.input_tokens_max = tokens, .input_price = store::money_unit}, now);
  }
  void settle(ledger::Hold hold, std::uint64_t tokens) const {
    std::move(hold).settle(tenants->tariff("main"), {.tokens = {.input = tokens}}, now);
  }
  void spend(std::uint64_t tokens) const { settle(std::get<ledger::Hold>(admit(tokens)), tokens); }
  [[nodiscard]] std::string balance() const { return store::format_money(*agent()->tenant().usage().balance); }
};

TEST_F(Gate, CreditIsATotalAndBudgetsSurviveARestart) {
  for (int run = 0; run < 2; ++run) {
    start(acme("credit: 25", "budget: {day: 10}"));
    spend(4);
  }
  EXPECT_EQ(
      agent()->tenant().usage_json(),
      R"({"balance":"17.00","held":"0.00","spent":"8.00","waste":"0.00","requests":2,"input_tokens":8,"output_tokens":0})");
  EXPECT_EQ(std::get<ledger::Refusal>(admit(3)).reason, ledger::Refusal::Reason::over_budget);
}

TEST_F(Gate, AReloadKeepsHoldsAndBalancesAndEndsKeysThatLeft) {
  start(acme("credit: 25"));
  const Agent* before = agent();
  auto hold = std::get<ledger::Hold>(admit(5));
  ASSERT_TRUE(tenants->apply(read("").value()));
  EXPECT_EQ(agent(), nullptr);
  settle(std::move(hold), 5);
  ASSERT_TRUE(tenants->apply(
      read(acme("credit: 30, lines: [A, B], models: [main, auto]", "lines: [b, c], models: auto")).value()));
  EXPECT_EQ(agent(), before);
  EXPECT_EQ(balance(), "25.00");
  EXPECT_TRUE(agent()->may_use(Line::b) && agent()->may_use_model("auto"));
  EXPECT_FALSE(agent()->may_use(Line::a) || agent()->may_use(Line::c) || agent()->may_use_model("main"));
}

TEST_F(Gate, ARotatedKeyWorksForItsOverlapAndARevokedOneNeverAgain) {
  start(acme(""));
  const auto made = tenants->registry().rotate_key("acme", "bot", 1h, now.wall).value();
  start(acme(""));
  EXPECT_TRUE(agent(key, 1h - 1ns) && agent(made.key, 1000h));
  EXPECT_FALSE(agent(key, 1h));
  EXPECT_EQ(tenants->registry().revoke("acme", "bot", {}, now.wall).value(), 2U);
  EXPECT_FALSE(agent(key) || agent(made.key, -1h));
  start(acme(""));
  EXPECT_FALSE(agent(key) || agent(made.key));
}

TEST_F(Gate, TheFileTakesOverATenantFromTheApiAndKeepsItsTopUps) {
  start("");
  ASSERT_TRUE(tenants->registry().add_tenant("acme", R"({"credit": 1})"));
  ASSERT_TRUE(tenants->registry().top_up("acme", "invoice", 5 * store::money_unit, now.wall).value());
  const auto made = tenants->registry().make_key("acme", "app", "{}").value();
  start(acme("credit: 10"));
  EXPECT_EQ(balance(), "15.00");
  EXPECT_TRUE(agent(made.key));
  start("");
  EXPECT_FALSE(agent(made.key));
}

TEST_F(Gate, TheRequestPathAllocatesNothing) {
  start(acme("credit: 1000, budget: {month: 900}, limits: {requests_per_minute: 1000, concurrency: 2}"));
  const std::size_t before = allocations;
  for (int i = 0; i < 100; ++i) spend(1);
  EXPECT_EQ(allocations.load(), before);
  EXPECT_TRUE(std::holds_alternative<ledger::Refusal>(admit(5000)));
  EXPECT_GT(allocations.load(), before) << "the count itself works";
}

TEST_F(Gate, ThreadsThatRaceGrantsCancellationsReloadsAndNewKeysKeepTheBooks) {
  const auto settings = acme("credit: 10000");
  start(settings);
  std::atomic<int> settled;
  const auto client = [&] {
    for (int i = 0; i < 1000; ++i) {
      std::binary_semaphore woken{0};
      auto got = admit(4000);
      if (auto* wait = std::get_if<ledger::Wait>(&got)) {
        wait->notify([&] { woken.release(); });
        if (i % 3 == 0) continue;
        woken.acquire();
        got = wait->take().value();
      }
      std::this_thread::yield();
      settle(std::get<ledger::Hold>(std::move(got)), 1);
      ++settled;
    }
  };
  {
    const std::array clients{std::jthread{client}, std::jthread{client}, std::jthread{client}, std::jthread{client}};
    for (int i = 0; i < 100; ++i) {
      EXPECT_TRUE(agent(tenants->registry().make_key("acme", std::to_string(i), "{}").value().key));
      EXPECT_TRUE(tenants->apply(read(settings).value()));
      tenants->store().fold();
    }
  }
  EXPECT_EQ(agent()->tenant().usage().held, 0);
  start(settings);
  EXPECT_EQ(balance(), fmt::format("{}.00", 10'000 - settled));
}

}  // namespace
}  // namespace linegate::tenants
