#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"
#include "common/base/time.hpp"

namespace linegate::triage {

inline constexpr double damping_step = 1.35;
inline constexpr double damping_max = 4;

/// What happened, in words from small sets and with no time in it, so that one kind of event always reads the same.
struct Situation {
  bool incident = false;  // Or else a periodic summary.
  std::string machine;    // What is guarded, and in which mode.
  std::string cause;      // Why the guard stopped, or in a summary what it limited most.
  std::string subject;    // The joint, message or signal.
  std::string limited;    // In a summary, how many cycles were limited: none, few, many or most.
  bool bus_errors = false;

  bool operator==(const Situation&) const = default;
};

[[nodiscard]] std::string_view share_in_words(std::uint64_t part, std::uint64_t whole) noexcept;

struct Advice {
  std::string severity;  // low, medium or high.
  std::string likely_cause;
  double damping = 1;   // Divides the speed limits.
  std::string adviser;  // "rules" or "model".
  std::string line;     // The line that answered, when a gate says so.
  Duration latency{};
};

/// The advice that needs no model.
[[nodiscard]] Advice local_advice(const Situation& situation);

/// A streamed chat completion request for schema-bound advice. `extra` is a JSON object of further fields.
[[nodiscard]] std::string request_body(const Situation& situation, std::string_view model, std::string_view extra);
/// Appends the text in a chat completion, or in one chunk of a streamed one.
[[nodiscard]] Expected<void> append_content(std::string_view json, std::string& content);
/// Refuses anything but the schema's three fields, with values in range.
[[nodiscard]] Expected<Advice> parse_advice(std::string_view content);
[[nodiscard]] bool is_json_object(std::string_view text);

/// The damping in force: the most that any unexpired advice asks for. So no advice can undo another.
class Damper {
 public:
  void add(double damping, Instant until);
  [[nodiscard]] double at(Instant now) const noexcept;

 private:
  struct Grant {
    double damping;
    Instant until;
  };
  std::vector<Grant> grants_;
};

}  // namespace linegate::triage
