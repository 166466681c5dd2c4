#include "gate/request/snapshot.hpp"

#include <fnmatch.h>

#include "fabric/dialect/json_text.hpp"

namespace linegate::request {
namespace {

constexpr std::uint64_t max_output_when_unknown = 32'768;
constexpr std::size_t alias_bytes_max = 256;

}  // namespace

std::optional<std::uint64_t> Backend::context() const noexcept {
  const auto learned = state->context.load(std::memory_order_relaxed);
  return settings.context || learned == 0 ? settings.context : learned;
}

std::uint64_t Backend::max_output() const noexcept {
  const auto learned = state->max_output.load(std::memory_order_relaxed);
  return settings.max_output.value_or(learned > 0 ? learned : context().value_or(max_output_when_unknown));
}

Expected<std::optional<Classifier>> Snapshot::train(const config::Config& config) {
  if (config.routes.size() < 2) return std::nullopt;
  auto pack = onnx::cached_pack(config.recipe);
  if (!pack) return unexpected(pack.error());
  if (!config.escalate) return Classifier{*pack};
  return onnx::open_encoder(*pack).map(
      [&](auto encoder) { return std::optional{Classifier{*pack, std::move(encoder)}}; });
}

Snapshot::Snapshot(config::Config config, std::optional<Classifier> classifier, const tenants::Tenants& tenants)
    : config_(std::move(config)), classifier_(std::move(classifier)) {
  backends_.reserve(config_.backends.size());
  for (const auto& settings : config_.backends) {
    Buffer model;
    dialect::append_escaped(model, settings.model.value_or(settings.name));
    backends_.push_back(
        {settings, tenants.tariff(settings.name), std::string{model.view()}, std::make_shared<BackendState>()});
    named_[settings.name] = {&backends_.back()};
  }
  default_ = {&backends_.front()};
  for (const auto& route : config_.routes) {
    named_[route.name] = {&backends_[route.backend], &route};
    if (!default_.route || route.name == "unknown") default_ = named_[route.name];
    spreads_ |= route.backend != config_.routes.front().backend;
  }
  if (classifier_) {
    for (const auto& label : classifier_->pack.labels()) labelled_.push_back(named_.at(label));
  }
}

std::optional<Destination> Snapshot::find(std::string_view name) const {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  if (name.size() > alias_bytes_max || name.contains('\0')) return {};
  Buffer terminated;
  terminated.append(name);
  terminated.append({"", 1});
  for (const auto& backend : backends_) {
    for (const auto& alias : backend.settings.aliases) {
      if (fnmatch(alias.c_str(), terminated.data(), 0) == 0) return Destination{.backend = &backend, .by_alias = true};
    }
  }
  return {};
}

Destination Snapshot::of_label(std::uint32_t label) const noexcept {
  return label < labelled_.size() ? labelled_[label] : default_;
}

}  // namespace linegate::request
