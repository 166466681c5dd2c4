#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "common/base/expected.hpp"
#include "gate/tenants/agent.hpp"
#include "gate/tenants/settings.hpp"

namespace linegate::lockouts {
class Lockouts;
}

namespace linegate::store {
class Store;
}

namespace linegate::tenants {

class Registry;

/// Keys, credit and limits over one data folder, with the threads that keep its journal. A request goes:
///
///     Agent* agent = tenants.authenticate(key, now.wall);
///     ledger::Ask ask{...};
///     ask.allow(tariff);                              // for each backend that may serve it
///     ledger::Admission got = agent->admit(ask, now);  // Hold, Wait or Refusal
///     std::move(hold).settle(tariff, outcome, now);    // before the reply's last byte
class Tenants {
 public:
  /// Told when the store finds damage, fails or recovers. Any thread may call it.
  using Log = std::function<void(std::string_view)>;

  /// Creates the folder if need be, and recovers from a crash. Refuses a folder that another gate has open.
  [[nodiscard]] static Expected<std::unique_ptr<Tenants>> open(const std::filesystem::path& data,
                                                               const Settings& settings, Log log);
  /// Syncs and folds the journal. Every `Hold` and `Wait` must be gone.
  ~Tenants();

  /// Takes new settings, keeping balances, holds and counters. A failure changes nothing. It waits for the disk.
  [[nodiscard]] Expected<void> apply(const Settings& settings);

  /// For a backend in the settings last applied. Look it up when the configuration is loaded: the reference stays
  /// good, with the old values, after a reload.
  [[nodiscard]] const ledger::Tariff& tariff(std::string_view backend) const;

  /// Null for a key that is unknown, revoked or expired. Any thread may call; it takes no lock and writes nothing.
  [[nodiscard]] Agent* authenticate(std::string_view key, WallTime now) const noexcept;

  [[nodiscard]] lockouts::Lockouts& lockouts() noexcept;

  /// For the admin API.
  [[nodiscard]] Registry& registry() noexcept;
  [[nodiscard]] store::Store& store() noexcept;

 private:
  struct State;
  explicit Tenants(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace linegate::tenants
