#pragma once

#include "guard/core/playback.hpp"
#include "guard/record/recorder.hpp"

namespace linegate::guard {

/// `filter --record`: a playback with a flight recorder. Nothing resets its guard, so it has one incident at most.
class Recorded {
 public:
  [[nodiscard]] static Expected<Recorded> open(const std::string& config, const std::string& folder);

  [[nodiscard]] const std::shared_ptr<const Config>& config() const noexcept { return config_; }
  Result step(Playback& playback) noexcept;
  /// Writes the incident, if there was one, and says where.
  [[nodiscard]] Expected<void> seal();

 private:
  Recorded(std::shared_ptr<const Config> config, record::Vault vault, record::Recorder recorder)
      : config_(std::move(config)), vault_(std::move(vault)), recorder_(std::move(recorder)) {}

  std::shared_ptr<const Config> config_;
  record::Vault vault_;
  record::Recorder recorder_;
};

}  // namespace linegate::guard
