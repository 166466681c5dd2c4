#include "gate/telemetry/tally.hpp"

#include <bit>
#include <numeric>

namespace linegate::telemetry {
namespace {

double microseconds_below(std::size_t bucket) noexcept {
  return static_cast<double>(bucket < 8 ? bucket : (8 + bucket % 8) << (bucket / 8 - 1));
}

}  // namespace

void Tally::add(const Passage& passage, bool succeeded) noexcept {
  requests += 1;
  duration.add(seconds_of(passage.ended - passage.began));
  saved += passage.saved;
  if (passage.attempts > 0) {
    retries += passage.attempts - 1;
    wait.add(seconds_of(passage.sent - passage.began));
  }
  if (!passage.charged) return;

  input_tokens += passage.input_tokens;
  cached_tokens += passage.cached_tokens;
  output_tokens += passage.output_tokens;
  cost += units_of(passage.cost);
  joules += passage.watts * seconds_of(passage.ended - passage.sent);
  waste_seconds += passage.waste_ms / 1e3;
  if (!succeeded) return;

  if (!passage.estimated && passage.input_tokens > 0) input_usage.add(passage.input_tokens);
  if (!passage.estimated && passage.output_tokens > 0) output_usage.add(passage.output_tokens);
  if (passage.first_token == Instant{}) return;
  first_token.add(seconds_of(passage.first_token - passage.began));
  if (passage.output_tokens > 1) {
    per_token.add(seconds_of(passage.ended - passage.first_token) / (passage.output_tokens - 1));
  }
}

void Tally::operator+=(const Tally& other) noexcept {
  requests += other.requests;
  retries += other.retries;
  input_tokens += other.input_tokens;
  cached_tokens += other.cached_tokens;
  output_tokens += other.output_tokens;
  cost += other.cost;
  saved += other.saved;
  joules += other.joules;
  waste_seconds += other.waste_seconds;
  duration += other.duration;
  wait += other.wait;
  input_usage += other.input_usage;
  output_usage += other.output_usage;
  first_token += other.first_token;
  per_token += other.per_token;
}

std::size_t Latencies::bucket_of(Duration time) noexcept {
  const auto microseconds = static_cast<std::uint64_t>(std::max<std::int64_t>(time / 1us, 0));
  if (microseconds < 8) return microseconds;
  const std::size_t doublings = std::bit_width(microseconds) - 4;
  return std::min(doublings * 8 + (microseconds >> doublings), buckets - 1);
}

std::optional<double> Latencies::quantile(std::span<const double, buckets> counts, double share) noexcept {
  double left = share * std::reduce(counts.begin(), counts.end());
  for (std::size_t bucket = 0; bucket < buckets; left -= counts[bucket++]) {
    if (counts[bucket] == 0 || left > counts[bucket]) continue;
    const double below = microseconds_below(bucket);
    return (below + (microseconds_below(bucket + 1) - below) * left / counts[bucket]) / 1e6;
  }
  return {};
}

}  // namespace linegate::telemetry
