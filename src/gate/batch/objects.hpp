#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gate/batch/lines.hpp"
#include "gate/spool/budget.hpp"

namespace linegate::batch {

using spool::TenantId;
/// Since 1970, as the API gives times.
using Seconds = std::int64_t;

[[nodiscard]] Seconds seconds_now();

/// What every stored object has.
struct Object {
  std::string id;
  TenantId tenant = 0;
  Seconds created_at = 0;
  Seconds expires_at = 0;
};

struct File : Object {
  std::string filename;
  std::string purpose;
  std::uint64_t bytes = 0;
  spool::Key key{};
};

struct Counts {
  std::uint32_t total = 0;
  std::uint32_t completed = 0;
  std::uint32_t failed = 0;
  std::uint64_t input_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t output_tokens = 0;
};

/// Whom a batch's lines are charged to.
struct Payer {
  std::string tenant;
  std::string agent;
  std::uint64_t first_charge = 0;  // None of the batch's charges comes earlier in the journal.
};

struct Batch : Object {
  Payer payer;
  /// The first half of the request id of each of its lines. The line's number is the second.
  std::uint64_t request_prefix = 0;
  std::string endpoint;
  std::map<std::string, std::string> metadata;
  Seconds output_lasts = 0;
  // The batch keeps its own keys, so that its input can be deleted while it runs.
  File input;
  File output;
  File errors;

  std::string status = "validating";
  std::map<std::string, Seconds> reached;  // When it reached each later status.
  Counts counts;
  std::vector<Mistake> mistakes;
  /// Not stored. Its last gate did not release it, and may have charged for lines that have no result.
  bool is_inherited = false;

  void become(std::string_view next);
  [[nodiscard]] bool has_ended() const noexcept;
};

/// What a client sends to create a batch.
struct Order {
  std::string input_file_id;
  std::string endpoint;
  std::map<std::string, std::string> metadata;
  Seconds output_lasts = 0;  // 0 when not given.
};

/// The failure is a sentence for the client, here and next.
[[nodiscard]] Expected<Order> read_order(std::string_view body);
/// From the two parts of `expires_after`. 0 when neither is given.
[[nodiscard]] Expected<Seconds> read_lifetime(std::string_view anchor, std::string_view seconds);

// As the API shows them.
[[nodiscard]] std::string shown(const File& file);
[[nodiscard]] std::string shown(const Batch& batch);

// As they are stored, with a version.
[[nodiscard]] std::string stored(const File& file);
[[nodiscard]] std::string stored(const Batch& batch);
[[nodiscard]] Expected<void> restore(std::string_view text, File& file);
[[nodiscard]] Expected<void> restore(std::string_view text, Batch& batch);

}  // namespace linegate::batch
