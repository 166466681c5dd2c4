#pragma once

#include <mutex>
#include <vector>

#include "gate/batch/catalog.hpp"

namespace linegate::batch {

/// One batch's input and results while it runs. The result files are the record of which lines are done, so after a
/// crash it goes on from them. Any thread may call but a loop's, since every call waits for the disk.
class Work {
 public:
  struct Next {
    Buffer text;  // Empty when no line is left.
    std::uint32_t line = 0;
  };

  /// Checks the input of a new batch, and reads the results of one that had begun. Null if the input is bad, in which
  /// case the batch has been marked as failed.
  [[nodiscard]] static Expected<std::unique_ptr<Work>> open(Catalog& catalog, Batch batch,
                                                            std::uint64_t body_bytes_max);

  /// The next line that has no result and has not been handed out.
  [[nodiscard]] Expected<Next> next();
  [[nodiscard]] Expected<void> record(std::string_view result, const Note& note, bool succeeded);
  [[nodiscard]] bool is_done();
  /// Hands the result files to the tenant.
  [[nodiscard]] Expected<void> end(std::string_view status);
  /// For a gate that is stopping: each line that it charged for has a result, so another gate may charge for the rest.
  void release();

 private:
  Work(Catalog& catalog, Batch batch) : catalog_(catalog), batch_(std::move(batch)) {}
  [[nodiscard]] Expected<bool> validate(std::uint64_t body_bytes_max);
  [[nodiscard]] Expected<void> recover(const File& file, std::unique_ptr<Records>& records, bool succeeded);
  [[nodiscard]] Expected<void> rewind();
  void count(const Note& note, bool succeeded);
  void show_progress();

  Catalog& catalog_;
  Batch batch_;
  std::mutex mutex_;
  std::optional<LineReader> input_;
  std::unique_ptr<Records> output_;
  std::unique_ptr<Records> errors_;
  std::vector<bool> done_;
  std::uint32_t next_line_ = 0;
};

}  // namespace linegate::batch
