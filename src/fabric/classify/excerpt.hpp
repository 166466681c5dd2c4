#pragma once

#include <string_view>

namespace linegate::classify {

/// The bounded part of a text that both tiers read: views into it, cut between words where it has any.
struct Excerpt {
  std::string_view head;
  std::string_view tail;

  [[nodiscard]] bool empty() const noexcept { return head.empty() && tail.empty(); }
};

/// All of a short text, or both ends of a long one.
[[nodiscard]] Excerpt excerpt_of(std::string_view text) noexcept;

/// What a long text asks: its last question, or else its opening question, or else its last sentence.
/// Empty for a short text, which is taken as a whole.
[[nodiscard]] Excerpt question_in(const Excerpt& excerpt) noexcept;

}  // namespace linegate::classify
