#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "gate/learn/settings.hpp"

namespace linegate::learn {

/// What Line A would have done with the requests of a log.
struct Forecast {
  struct Tokens {
    std::uint64_t input = 0;
    std::uint64_t output = 0;
  };
  struct Use {
    std::string tenant;
    std::shared_ptr<const templates::Template> source;
    std::uint64_t hits = 0;
    std::uint64_t differing = 0;
  };

  std::uint64_t requests = 0;
  std::uint64_t cache_hits = 0;
  std::uint64_t template_hits = 0;
  std::uint64_t differing = 0;  // Hits whose answer is not the one in the log.
  std::uint64_t last_quarter_hits = 0;
  Tokens all;
  Tokens saved;
  std::vector<Use> templates;      // The most used first.
  std::vector<std::string> notes;  // What was assumed, and what held Line A back.

  [[nodiscard]] double share() const noexcept { return 1.0 * (cache_hits + template_hits) / requests; }
  [[nodiscard]] double last_quarter_share() const noexcept {
    const std::uint64_t last_quarter = requests - requests * 3 / 4;
    return 1.0 * last_quarter_hits / last_quarter;
  }
};

/// Plays a file of JSON lines through the gate's own cache, templates and learner, in the order of its times.
/// Every tenant learns privately. The failure names the line and the fix.
[[nodiscard]] Expected<Forecast> replay(const std::filesystem::path& log, Settings settings);

}  // namespace linegate::learn
