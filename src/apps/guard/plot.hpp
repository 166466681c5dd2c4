#pragma once

#include "guard/core/playback.hpp"

namespace linegate::guard {

/// Draws asked against sent, one panel for each input. In twist and pose mode, "sent" is what the tip does.
/// Its memory does not grow with the number of steps.
class Plot {
 public:
  /// Borrows `config`.
  Plot(const Config& config, std::size_t steps);

  void add(const Playback& playback, const Result& result);
  [[nodiscard]] std::string svg() const;

 private:
  struct Range {
    double low = unbounded;
    double high = -unbounded;

    void cover(double value) noexcept;
  };
  /// A range for each column of pixels.
  struct Panel {
    std::vector<Range> asked, sent;
  };

  void draw_panel(std::size_t index, std::string& svg) const;

  const Config& config_;
  std::size_t steps_;
  std::size_t step_ = 0;
  Range seconds_;
  std::vector<Verdict> worst_;
  std::vector<Panel> panels_;
};

}  // namespace linegate::guard
