#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "common/base/buffer.hpp"
#include "common/base/expected.hpp"
#include "gate/spool/cipher.hpp"

namespace linegate::batch {

/// What a record of a batch's results says of itself. These bytes are the stored format.
struct Note {
  std::uint32_t line = 0;  // Among the batch's requests, from 0.
  std::uint32_t input_tokens = 0;
  std::uint32_t cached_tokens = 0;
  std::uint32_t output_tokens = 0;
};

class Medium;
class Shelf;

/// Where a file's content is, and its key.
struct Content {
  std::filesystem::path path;
  spool::Key key{};
  Shelf* shelf = nullptr;
  std::string batch;  // Whose results it is, while that runs.
};

/// A file's content, as a version line and then encrypted records. One thread at a time uses it, and waits for the
/// disk.
class Records {
 public:
  enum class Mode : std::uint8_t { read, append };

  /// To append, it creates the file if need be, and the caller first reads as far as it can.
  [[nodiscard]] static Expected<std::unique_ptr<Records>> open(const Content& content, Mode mode);
  Records(const Records&) = delete;
  ~Records();

  /// Appends the next record's text to `into`. False at the end. When appending, the end is the first record that a
  /// crash left unfinished, and it is cut off; when reading, that is a failure.
  [[nodiscard]] Expected<bool> next(Buffer& into, Note& note);
  /// A failure leaves the file as it was.
  [[nodiscard]] Expected<void> append(std::string_view text, const Note& note = {});
  /// Afterwards it survives a loss of power.
  [[nodiscard]] Expected<void> sync();
  /// Of the text that has been read and appended.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

 private:
  Records(Content content, Mode mode);

  std::unique_ptr<Medium> medium_;
  Content content_;
  Mode mode_;
  std::uint64_t offset_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace linegate::batch
