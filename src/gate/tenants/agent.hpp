#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "gate/ledger/account.hpp"
#include "gate/lockouts/standing.hpp"
#include "gate/tenants/settings.hpp"

namespace linegate::tenants {

/// Who pays. It keeps its address and its id for as long as `Tenants` lives, through reloads too. Any thread may call.
class Tenant {
 public:
  Tenant(store::TenantId id, std::string name, store::Ring& ring, const ledger::Lessor* lessor);

  [[nodiscard]] store::TenantId id() const noexcept { return id_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// The reference stays good after a reload, with the old values.
  [[nodiscard]] const TenantPolicy& policy() const noexcept { return *policy_.load(std::memory_order_acquire); }
  [[nodiscard]] ledger::Usage usage() const { return account_.usage(); }
  /// The body for GET /v1/usage.
  [[nodiscard]] std::string usage_json() const;

 private:
  friend class Agent;
  friend class Registry;

  std::atomic<const TenantPolicy*> policy_{};
  store::TenantId id_;
  ledger::Account account_;
  std::string name_;
};

/// Who asks. It lasts as its tenant does. Any thread may call.
class Agent {
 public:
  Agent(store::AgentId id, std::string name, Tenant& tenant);

  [[nodiscard]] store::AgentId id() const noexcept { return spender_.id; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const Tenant& tenant() const noexcept { return *tenant_; }

  /// Whether both the agent and its tenant may.
  [[nodiscard]] bool may_use(Line line) const noexcept;
  [[nodiscard]] bool may_use_model(std::string_view name) const noexcept;

  /// Checks the limits and holds the most that the request can cost. A refusal uses up nothing.
  [[nodiscard]] ledger::Admission admit(const ledger::Ask& ask, ledger::Now now) {
    return tenant_->account_.admit(spender_, ask, now);
  }

  /// The refusal that `admit` would give for credit or a limit, if any. It uses up nothing.
  [[nodiscard]] std::optional<ledger::Refusal> foresee(const ledger::Ask& ask, ledger::Now now) {
    return tenant_->account_.foresee(spender_, ask, now);
  }

  /// For work that was admitted earlier and has lost its hold.
  [[nodiscard]] ledger::Hold reopen(ledger::Money amount) { return tenant_->account_.reopen(spender_, amount); }

  /// Starts loading what `admit` will read. Among thousands of tenants, little of it is in the cache.
  void prefetch() const noexcept;

  lockouts::Standing standing;

 private:
  friend class Registry;

  Tenant* tenant_;
  std::atomic<const Permissions*> permissions_{};
  ledger::Spender spender_;
  std::string name_;
};

}  // namespace linegate::tenants
