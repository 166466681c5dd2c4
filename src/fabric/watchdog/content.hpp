#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "fabric/classify/pack.hpp"
#include "fabric/dialect/request.hpp"
#include "fabric/protocol/stamp.hpp"

/// What a request holds. A client stamps by these functions and the gate routes and checks by them, so they agree.
namespace linegate::watchdog {

/// From the types of the content parts, in every message.
[[nodiscard]] protocol::Modality modality_of(const dialect::RequestFacts& facts) noexcept;

/// Enough of a message for a pack to answer as it would for all of it, at a cost that does not grow with its length.
/// It lies in the body or in `storage`, which must be empty.
[[nodiscard]] std::string_view text_to_label(const dialect::Turn& turn, Buffer& storage);

/// The message that says what a request is about, and the fast tier's answer for it.
struct Subject {
  /// For `RequestFacts::turn`.
  std::size_t back = 0;
  classify::Answer answer;
};

/// The user's last message that is not a follow-up, or else the earliest in reach. Nothing when there is no text.
[[nodiscard]] std::optional<Subject> subject_of(const classify::Pack& pack, const dialect::RequestFacts& facts);

/// A digest of what this build makes of some fixed requests. Two builds with different ones may disagree on a domain.
[[nodiscard]] std::string rule_of(const classify::Pack& pack);

/// Two builds with different ones may disagree on a text that is not ASCII.
[[nodiscard]] std::string_view unicode_version() noexcept;

}  // namespace linegate::watchdog
