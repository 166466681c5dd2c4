#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"
#include "common/base/time.hpp"
#include "gate/store/charge.hpp"

namespace linegate::store {
struct Place;
class Sql;
}  // namespace linegate::store

namespace linegate::responses {

/// Where a stored response lies.
struct Owner {
  std::string backend;
  std::string replica;
  std::uint64_t tokens = 0;  // What naming it adds to a later request's input.
};

/// Which tenant made each response that a backend stores, and each of its items. It holds ids and no text.
/// Any thread may call; every call waits for the disk, or a fleet's database.
class Owners {
 public:
  /// As long as OpenAI keeps a response.
  static constexpr Duration kept_for = std::chrono::days{30};

  [[nodiscard]] static Expected<std::unique_ptr<Owners>> open(const store::Place& place);
  ~Owners();

  /// An id stays with the first tenant that was given it.
  [[nodiscard]] Expected<void> keep(store::TenantId tenant, std::span<const std::string> ids, const Owner& owner,
                                    WallTime now);
  /// Nothing unless every id is this tenant's.
  [[nodiscard]] Expected<std::optional<Owner>> find(store::TenantId tenant, std::span<const std::string_view> ids);
  /// Adds them all to a fleet's database, and returns how many. Throws `store::Failure`.
  std::size_t copy_to(store::Sql& fleet);

 private:
  struct State;
  explicit Owners(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace linegate::responses
