#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/expected.hpp"
#include "fabric/classify/encoder.hpp"

namespace linegate::classify {

/// No more than this is read from each end of a text. Its first `end_bytes_max` bytes or more, then anything,
/// then its last `end_bytes_max` bytes or more, get the same answer as the whole.
constexpr std::size_t end_bytes_max = 1024;

/// A follow-up looks no further back than this many of the user's messages, itself included.
constexpr std::size_t turns_max = 8;

struct Answer {
  static constexpr std::uint32_t unknown = std::numeric_limits<std::uint32_t>::max();

  /// An index into `Pack::labels`. It is `unknown` only if the pack rejects.
  std::uint32_t label = unknown;
  /// The chance that `label` is right, from 0 to 1.
  float score = 0;
  /// False when the second tier is worth asking.
  bool sure = false;
  /// The text is short and leans on what came before, like "And for children?". In a conversation, label the user's
  /// message before it instead, and so on for up to `turns_max`; if all are follow-ups, take the earliest.
  bool follow_up = false;
};

struct PackData;

/// All that is needed to classify: vocabulary, weights and labels. Immutable, cheap to copy, and safe on any thread.
/// Texts are UTF-8; bytes that are not are passed over. Every copy of a text or its tokens is scrubbed before return.
class Pack {
 public:
  [[nodiscard]] static Expected<Pack> open(const std::filesystem::path& file);
  [[nodiscard]] static Expected<Pack> parse(std::string_view bytes);
  /// What `parse` reads.
  [[nodiscard]] std::string bytes() const;

  /// Eight hexadecimal digits of the hash of `bytes`.
  [[nodiscard]] const std::string& id() const noexcept;
  /// In the order in which the examples first name them. `unknown` is not among them.
  [[nodiscard]] const std::vector<std::string>& labels() const noexcept;
  /// "unknown" for `Answer::unknown`.
  [[nodiscard]] std::string_view name_of(std::uint32_t label) const noexcept;
  /// The name of the transformer that the second tier needs.
  [[nodiscard]] const std::string& model() const noexcept;

  /// The fast tier: microseconds, no allocation, and the same answer on every processor.
  [[nodiscard]] Answer label(std::string_view text) const noexcept;
  /// The second tier, for a text that `label` is not sure of. Blocks for a millisecond or a few.
  [[nodiscard]] Expected<Answer> label_fully(std::string_view text, const Encoder& encoder) const;

  explicit Pack(std::shared_ptr<const PackData> data) : data_(std::move(data)) {}
  [[nodiscard]] const PackData& data() const noexcept { return *data_; }

 private:
  std::shared_ptr<const PackData> data_;
};

}  // namespace linegate::classify
