#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/seal/signature.hpp"
#include "fabric/watchdog/edition.hpp"
#include "gate/config/config.hpp"
#include "gate/store/place.hpp"

namespace linegate::request {

/// The pack for the agents that may use just these routes.
struct ServedPack {
  std::string id;
  /// Nothing when there is no route to choose.
  std::optional<watchdog::Edition> edition;
  std::string rule;
  /// One for each of `Config::routes`.
  std::vector<bool> routes;
  /// For each label, its place in `Config::routes`.
  std::vector<std::size_t> route_of_label;
};

/// One configuration's packs. Each but the gate's own is trained when it is first asked for, on the examples of its
/// routes alone, so that it holds no trace of any other. Any thread may call.
class Packs {
 public:
  /// Beyond this many sets of routes, an agent gets a pack with no classifier.
  static constexpr std::size_t partial_max = 16;

  Packs(const config::Config& config, const classify::Pack* whole);
  ~Packs();

  /// One that a stamp can name. It takes no lock.
  [[nodiscard]] const ServedPack* find(std::string_view id) const noexcept;

  /// A pack and the bytes that are sent for it.
  struct Download {
    const ServedPack& pack;
    std::string bytes;
    std::string sha256;
  };
  /// Null until `make` has been called for these routes. It takes no lock.
  [[nodiscard]] const Download* made(const std::vector<bool>& routes) const noexcept;
  /// It can take seconds. Only the holder of `making` may call.
  [[nodiscard]] Expected<void> make(const std::vector<bool>& routes);
  std::atomic_flag making;

 private:
  struct Shelf {
    ServedPack pack;
    std::optional<Download> download;
    std::atomic<bool> is_made = false;
  };
  Shelf& shelve(std::vector<bool> routes, std::optional<classify::Pack> pack);
  [[nodiscard]] Shelf* shelf_for(const std::vector<bool>& routes) const noexcept;

  const config::Config& config_;
  /// The first has no classifier, and the second is the gate's own if it has one. Those below `count_` stay as they
  /// are.
  std::array<std::unique_ptr<Shelf>, partial_max + 2> shelves_;
  std::atomic<std::size_t> count_ = 0;
};

/// The key that signs packs: pack-key.pem in the data folder, made if it is missing. pack-key.pub is put beside it.
/// Every gate of a fleet gets the same one.
[[nodiscard]] Expected<seal::SigningKey> open_pack_key(const store::Place& place);

}  // namespace linegate::request
