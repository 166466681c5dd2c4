#pragma once

#include <memory>

#include "gate/request/phases.hpp"

namespace linegate::request {

/// The answer phase: Line A for one request. When that has no answer, it listens to the model's, for the cache and the
/// learner. It does nothing, and allocates nothing, for a request that neither could take.
class Answer {
 public:
  explicit Answer(Request& request) noexcept;
  Answer(const Answer&) = delete;
  ~Answer();

  /// Before the label phase. Whether a template answers.
  [[nodiscard]] bool find_template();
  /// After the label phase. Whether `find_cached` is worth calling.
  [[nodiscard]] bool prepare();
  /// Whether the cache answers. It may wait for an identical request that is in flight.
  loop::Task<Expected<bool, dialect::Error>> find_cached();
  /// Whether a template was passed over for an audit, and can still answer if no model may.
  [[nodiscard]] bool is_in_reserve() const noexcept;
  /// After `find_template` found one: which, how it came to be, and what it says.
  [[nodiscard]] const templates::Template& found_template() const noexcept { return *template_; }
  [[nodiscard]] std::string_view template_reason() const noexcept {
    return learned_ ? reasons::learned_template : reasons::written_template;
  }
  [[nodiscard]] std::string_view template_text() const noexcept { return text_.view(); }

  /// Counts the request, and sends what was found.
  loop::Task<> send();

 private:
  class Keeper;

  [[nodiscard]] bool is_automatic() const noexcept;
  void write(Buffer& out, WallTime now);

  Request& request_;
  std::shared_ptr<const learn::Library> learned_;
  const templates::Template* template_ = nullptr;  // In `learned_`, or in the request's snapshot.
  Buffer text_;                                    // The template's answer.
  std::shared_ptr<const cache::Entry> cached_;
  std::unique_ptr<Keeper> keeper_;
};

/// GET /v1/templates: all that can answer this agent, for its client to match. `known` is If-None-Match.
loop::Task<> publish_templates(Request& request, std::string_view known);

}  // namespace linegate::request
