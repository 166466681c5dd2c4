#pragma once

#include "guard/core/playback.hpp"

namespace linegate::guard {

/// What the robot does, in the terms in which it was asked: in twist and pose mode, what the tip does.
[[nodiscard]] std::vector<double> achieved(const Config& config, const Playback& playback, const Result& result);

/// As text in SVG or HTML.
[[nodiscard]] std::string escaped(std::string_view text);

/// Draws asked against sent, one panel for each name. Its memory does not grow with the number of steps.
class Plot {
 public:
  /// What the two lines are called. One with no name is left out.
  using Legend = std::array<const char*, 2>;

  /// Borrows `names`.
  Plot(const std::vector<std::string>& names, std::size_t steps, Legend legend = {"asked", "sent"});

  void add(double seconds, std::span<const double> asked, std::span<const double> sent, Verdict verdict);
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

  const std::vector<std::string>& names_;
  Legend legend_;
  std::size_t steps_;
  std::size_t step_ = 0;
  Range seconds_;
  std::vector<Verdict> worst_;
  std::vector<Panel> panels_;
};

}  // namespace linegate::guard
