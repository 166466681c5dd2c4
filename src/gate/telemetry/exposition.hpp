#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace linegate::telemetry {

class Telemetry;

/// Prometheus's text format, version 0.0.4. Samples belong to the family that was begun last.
class Exposition {
 public:
  static constexpr std::string_view content_type = "text/plain; version=0.0.4; charset=utf-8";

  /// Labels as they stand between the braces. One with an empty value is left out, which means the same.
  [[nodiscard]] static std::string labels(std::initializer_list<std::pair<std::string_view, std::string_view>> pairs);

  // `name` is a constant.
  Exposition& counter(std::string_view name, std::string_view help) { return begin(name, "counter", help); }
  Exposition& gauge(std::string_view name, std::string_view help) { return begin(name, "gauge", help); }
  Exposition& histogram(std::string_view name, std::string_view help) { return begin(name, "histogram", help); }

  void sample(double value, std::string_view labels = {}) { line({}, labels, value); }
  /// `counts` has each bucket alone, and one more than `bounds`.
  void sample(std::span<const double> bounds, std::span<const double> counts, double sum, std::string_view labels);

  std::string text;

 private:
  Exposition& begin(std::string_view name, std::string_view type, std::string_view help);
  void line(std::string_view suffix, std::string_view labels, double value);

  std::string_view name_;
};

/// Adds what the loops have counted.
void expose_requests(Exposition& out, const Telemetry& telemetry);

}  // namespace linegate::telemetry
