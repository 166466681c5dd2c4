#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gate/config/config.hpp"
#include "gate/tenants/tenants.hpp"

namespace linegate::request {

/// What is learned of a backend while it runs. Any thread may use it.
struct BackendState {
  std::atomic<std::uint64_t> context = 0;  // 0 until the backend has said.
  std::atomic<std::uint64_t> max_output = 0;
  std::atomic<std::size_t> next_replica = 0;
  std::atomic<Instant> failure_logged;
};

struct Backend {
  const config::Backend& settings;
  const ledger::Tariff& tariff;
  std::string escaped_model;
  std::shared_ptr<BackendState> state;

  /// In tokens, if known.
  [[nodiscard]] std::optional<std::uint64_t> context() const noexcept;
  /// The most that one choice can generate.
  [[nodiscard]] std::uint64_t max_output() const noexcept;
};

/// Where a name or a label leads.
struct Destination {
  const Backend* backend = nullptr;
  const config::Route* route = nullptr;
  bool by_alias = false;
};

struct Classifier {
  classify::Pack pack;
  std::shared_ptr<const classify::Encoder> encoder;  // Null when the fast tier works alone.
};

/// A configuration, compiled. It never changes, and each request pins the one that it began with.
class Snapshot {
 public:
  /// `tenants` has had this configuration applied. `classifier` comes from `train`.
  Snapshot(config::Config config, std::optional<Classifier> classifier, const tenants::Tenants& tenants);
  Snapshot(const Snapshot&) = delete;

  /// The classifier for these routes, or none when `auto` has no choice to make. It may download a model and take
  /// seconds.
  [[nodiscard]] static Expected<std::optional<Classifier>> train(const config::Config& config);

  [[nodiscard]] const config::Config& config() const noexcept { return config_; }
  [[nodiscard]] const std::vector<Backend>& backends() const noexcept { return backends_; }
  [[nodiscard]] const std::optional<Classifier>& classifier() const noexcept { return classifier_; }

  /// A route's name, or else a backend's name or alias.
  [[nodiscard]] std::optional<Destination> find(std::string_view name) const;
  [[nodiscard]] Destination of_label(std::uint32_t label) const noexcept;
  /// Where `auto` goes when there is no text to go by: `unknown`, or else the first route, or else the first backend.
  [[nodiscard]] Destination by_default() const noexcept { return default_; }
  /// Whether `auto` can lead to more than one backend.
  [[nodiscard]] bool spreads() const noexcept { return spreads_; }

 private:
  config::Config config_;
  std::optional<Classifier> classifier_;
  std::vector<Backend> backends_;
  std::unordered_map<std::string_view, Destination> named_;
  std::vector<Destination> labelled_;
  Destination default_;
  bool spreads_ = false;
};

}  // namespace linegate::request
