#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/base/expected.hpp"

namespace linegate::classify {

using TokenId = std::uint32_t;

/// The second tier: a BERT-style transformer.
class Encoder {
 public:
  virtual ~Encoder() = default;

  [[nodiscard]] virtual std::size_t dimensions() const noexcept = 0;

  /// `tokens` holds one or more sequences of equal length, each with its [CLS] and [SEP]. Writes the mean of each one's
  /// last hidden states to `means`, whose size tells how many there are. Blocks for about a millisecond.
  /// Any number of threads may call it at once. It leaves no copy of the tokens, or of what it computed from them.
  [[nodiscard]] virtual Expected<void> encode(std::span<const TokenId> tokens, std::span<float> means) const = 0;
};

}  // namespace linegate::classify
