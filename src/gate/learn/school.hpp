#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "gate/learn/evidence.hpp"
#include "gate/learn/settings.hpp"
#include "gate/learn/shape.hpp"

namespace linegate::learn {

/// What a model did with one prompt, at temperature 0.
struct Lesson {
  /// `other` is anything but text alone: a tool call, or a refusal. `repeated_text` is from the cache, and can count
  /// against a template but never for it.
  enum class Reply : std::uint8_t { text, repeated_text, cut_text, other };

  std::string tenant;
  bool shares = false;
  templates::Context context = templates::plain_context;
  Sample sample;
  Reply reply = Reply::text;
  std::string backend;
  std::string model;  // As the reply names it.
  std::uint8_t line = 0;
  WallTime time;
  /// The id of a template that would have answered otherwise.
  std::string failed_audit;

  /// Whether the model's answer shows that `answer` is wrong. One that was cut short shows nothing while it agrees.
  [[nodiscard]] bool refutes(std::string_view answer) const noexcept {
    return reply == Reply::other ||
           (reply == Reply::cut_text ? !answer.starts_with(sample.answer.view()) : answer != sample.answer.view());
  }
};

enum class State : std::uint8_t { candidate, promoted, pinned, demoted };
constexpr std::array<std::string_view, 4> state_names{"candidate", "promoted", "pinned", "demoted"};

/// The same for all templates with one wording in one context.
using ShapeKey = std::uint64_t;
[[nodiscard]] ShapeKey key_of(const templates::Spec& spec) noexcept;

struct Candidate {
  std::shared_ptr<const templates::Template> bare;  // With no limits on its values.
  Evidence evidence;
  State state = State::candidate;
  std::string reason;  // For `demoted`.
  WallTime last_seen;
  std::set<std::string> backends;
  std::uint8_t lines = 0;
  std::set<std::string> founders;  // Of a shared one.
  /// Narrower wordings that have other answers. They are published with this one, so that it keeps off their prompts.
  std::set<ShapeKey> yields_to;
  std::shared_ptr<const templates::Template> limited;  // Null when it is out of date.

  [[nodiscard]] bool answers() const noexcept { return state == State::promoted || state == State::pinned; }
};

/// The learned templates of one tenant, or those that are shared, from first candidate to demotion.
class School {
 public:
  /// `witnesses` must have sent a value before it counts as checked.
  explicit School(std::size_t witnesses) noexcept : witnesses_(witnesses) {}

  /// Starts a candidate, unless its shape has one or has failed too lately.
  Candidate* enrol(templates::Spec spec, const Rules& rules, WallTime now);
  /// Checks each template that fits the prompt. Returns those that agreed.
  std::vector<Candidate*> check(const Lesson& lesson, Witness witness, const Rules& rules);
  void promote_if_proven(Candidate& candidate, const Rules& rules);

  /// Takes away what was learned from that backend, unless it is pinned. Its shapes may be learned again at once.
  void distrust(const std::string& backend);
  /// Drops each template that `unwanted` picks.
  void drop_if(const std::function<bool(const Candidate&)>& unwanted);

  // For the operator. Each is false if no template has that id.
  bool pin(std::string_view id, bool pinned);
  /// Its shape is never learned again.
  bool erase(std::string_view id);

  [[nodiscard]] const std::map<ShapeKey, Candidate>& candidates() const noexcept { return candidates_; }
  /// The templates that answer, or null. It is the same object until they change.
  [[nodiscard]] const std::shared_ptr<const templates::Set>& published();
  /// Counts promotions, demotions and the like, which should be stored without delay.
  [[nodiscard]] std::uint64_t events() const noexcept { return events_; }

  /// For each shape, a hash of what other gates should hear of: all but the evidence.
  [[nodiscard]] std::map<ShapeKey, std::uint64_t> standings() const;
  /// Makes one shape as it is in `other`. False, with nothing changed, if it has failed more often here.
  bool adopt(ShapeKey key, School& other);

  /// All of it, or one shape.
  void append_json(Buffer& out, std::optional<ShapeKey> only = {}) const;
  /// Throws `templates::BadJson`.
  void load(const templates::Json& json);

 private:
  struct Ban {
    std::size_t failures = 0;
    WallTime until;
  };
  using Place = std::map<ShapeKey, Candidate>::iterator;

  /// How one template fits one prompt.
  struct Fit {
    std::optional<templates::Reading> right;
    std::optional<templates::Reading> wrong;
    bool has_rival = false;  // `wrong` is one that the template would have considered.
  };

  /// Whether the check counts for the template.
  bool credit(Candidate& candidate, const Fit& fit, const Lesson& lesson, Witness witness, const Rules& rules);
  /// Whether a template that gave a wrong answer would have been overruled by one that was right.
  bool yields(Candidate& candidate, const std::map<ShapeKey, Fit>& fits);
  void fail(Place place, const Rules& rules, WallTime now);
  void demote(Place place, std::string_view reason);
  void drop(Place place);
  void set_state(Candidate& candidate, State state);
  /// False once a wording that it yields to is gone.
  [[nodiscard]] bool stands(const Candidate& candidate) const;
  [[nodiscard]] bool make_room(const Rules& rules);
  [[nodiscard]] Place find(std::string_view id);

  std::size_t witnesses_;
  std::map<ShapeKey, Candidate> candidates_;
  std::map<ShapeKey, Ban> bans_;
  std::optional<templates::Set> in_trial_;  // Empty when it is out of date.
  std::shared_ptr<const templates::Set> published_;
  bool published_is_stale_ = false;
  std::uint64_t events_ = 0;
};

}  // namespace linegate::learn
