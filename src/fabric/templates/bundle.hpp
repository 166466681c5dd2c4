#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/time.hpp"
#include "fabric/templates/json.hpp"
#include "fabric/templates/set.hpp"

namespace linegate::templates {

/// One tenant's templates, as its clients get them from GET /v1/templates.
struct Bundle {
  static constexpr int version = 1;

  /// The first that answers wins.
  std::vector<std::shared_ptr<const Set>> sets;
  /// How long a copy may answer, from when it was fetched or confirmed.
  Duration max_age{};
  /// The share of a learned template's hits, unless it is pinned, that a client must send on to the gate, with
  /// "Cache-Control: no-cache".
  double audit = 0;

  [[nodiscard]] static Expected<Bundle> parse(std::string_view json);
  /// What `parse` reads. It leaves out each answer that reads a table.
  [[nodiscard]] Buffer json() const;

  struct Match {
    const Template* source = nullptr;
    /// False when only the gate has the answer.
    bool answered = false;
  };
  /// As `Set::answer`.
  [[nodiscard]] Match answer(const Question& question, Buffer& out) const;
};

/// A template that reads no table, as a JSON object, and back. `spec_from` throws `BadJson`.
void append_json(Buffer& out, const Spec& spec);
[[nodiscard]] Spec spec_from(const Json& json);

}  // namespace linegate::templates
