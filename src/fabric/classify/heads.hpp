#pragma once

#include <string_view>
#include <vector>

#include "fabric/classify/weights.hpp"

namespace linegate::classify {

/// An example as both tiers see it.
struct Sample {
  std::string_view text;
  std::uint32_t of_class = 0;
  std::vector<float> meaning;
  std::vector<std::uint32_t> grams;
  std::vector<float> embedding;
};

using Samples = std::vector<const Sample*>;

/// What a class is about, as each tier sees it.
struct Topic {
  std::vector<float> meaning;
  std::vector<float> embedding;
  /// From 0 for a class of one request in many wordings, whose vectors are not used, to 1 for a whole subject.
  float breadth = 0;
};

/// Fits both heads of `pack`, which has its lexicon and classes, on every core.
void fit_heads(PackData& pack, const Samples& samples, const std::vector<Topic>& topics);

}  // namespace linegate::classify
