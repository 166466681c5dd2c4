#include "gate/tenants/tenants.hpp"

#include "gate/lockouts/lockouts.hpp"
#include "gate/store/keeper.hpp"
#include "gate/tenants/registry.hpp"

namespace linegate::tenants {

struct Tenants::State {
  explicit State(const std::filesystem::path& data) : store(data), registry(store), lockouts(data) {}

  store::Store store;
  Registry registry;
  lockouts::Lockouts lockouts;
  std::optional<store::Keeper> keeper;
};

Tenants::Tenants(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Tenants::~Tenants() = default;

Expected<std::unique_ptr<Tenants>> Tenants::open(const std::filesystem::path& data, const Settings& settings, Log log) {
  return store::attempt([&] {
    auto state = std::make_unique<State>(data);
    for (const auto& warning : state->store.warnings()) log(warning);
    state->registry.apply(settings);
    state->keeper.emplace(state->store, std::move(log));
    return std::unique_ptr<Tenants>{new Tenants{std::move(state)}};
  });
}

Expected<void> Tenants::apply(const Settings& settings) {
  return store::attempt([&] { state_->registry.apply(settings); });
}

const ledger::Tariff& Tenants::tariff(std::string_view backend) const { return state_->registry.tariff(backend); }

Agent* Tenants::authenticate(std::string_view key, WallTime now) const noexcept {
  Agent* agent = state_->registry.key_table().find(seal::sha256(key), now);
  if (agent) agent->prefetch();
  return agent;
}

lockouts::Lockouts& Tenants::lockouts() noexcept { return state_->lockouts; }
Registry& Tenants::registry() noexcept { return state_->registry; }
store::Store& Tenants::store() noexcept { return state_->store; }

}  // namespace linegate::tenants
