#pragma once

#include <chrono>
#include <cstdint>

namespace linegate::store {

/// How much history stays. Totals are never lost.
struct Retention {
  std::uint64_t journal_bytes = 1 << 30;  // Beyond this the oldest requests remain only in their day's totals.
  std::chrono::days daily_totals{100};    // Whole months older than this remain only as months.
};

}  // namespace linegate::store
