#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fabric/classify/pack.hpp"

namespace linegate::classify {

/// Why a text got its label. It holds copies of the text, which are not scrubbed.
struct Explanation {
  struct Candidate {
    std::string_view label;
    float vote = 0;
    float likeness = 0;
  };

  /// The part of the text that decided.
  std::string read;
  /// The leading labels, best first.
  std::vector<Candidate> nearest;
  /// A pack that rejects gives `unknown` below this.
  float likeness_min = 0;
  /// The words that count most for the first label.
  std::vector<std::string> words;
};

/// Explains the second tier's answer, or the fast tier's if `encoder` is null.
[[nodiscard]] Expected<Explanation> explain(const Pack& pack, std::string_view text, const Encoder* encoder);

}  // namespace linegate::classify
