#include "gate/store/charge.hpp"

namespace linegate::store {
namespace {

constexpr __int128 microjoules_a_kwh = 3'600'000'000'000;

WasteTotals waste_of(const Charge& charge, std::uint32_t slot_ms) noexcept {
  const __int128 energy = __int128{slot_ms} * charge.milliwatts;
  const __int128 with_cooling = energy * charge.pue_thousandths / 1000;
  return {.requests = 1,
          .slot_ms = slot_ms,
          .charge = with_cooling * charge.kwh_price / microjoules_a_kwh,
          .energy_microjoules = energy,
          .cooling_microjoules = with_cooling - energy};
}

}  // namespace

Money waste_charge(const Charge& charge) noexcept {
  Money sum = 0;
  for (const auto slot_ms : charge.waste_ms()) sum += slot_ms > 0 ? waste_of(charge, slot_ms).charge : 0;
  return sum;
}

WasteTotals& WasteTotals::operator+=(const WasteTotals& other) noexcept {
  requests += other.requests;
  slot_ms += other.slot_ms;
  charge += other.charge;
  energy_microjoules += other.energy_microjoules;
  cooling_microjoules += other.cooling_microjoules;
  return *this;
}

Totals& Totals::operator+=(const Totals& other) noexcept {
  cost += other.cost;
  requests += other.requests;
  input_tokens += other.input_tokens;
  output_tokens += other.output_tokens;
  cached_tokens += other.cached_tokens;
  cache_write_tokens += other.cache_write_tokens;
  estimated_requests += other.estimated_requests;
  forgiven += other.forgiven;
  for (std::size_t kind = 0; kind < first_waste.size(); ++kind) first_waste[kind] += other.first_waste[kind];
  unused_memory_waste += other.unused_memory_waste;
  abandoned_tokens += other.abandoned_tokens;
  return *this;
}

Totals& Totals::operator+=(const Charge& charge) noexcept {
  cost += charge.cost;
  requests += 1;
  input_tokens += charge.input_tokens;
  output_tokens += charge.output_tokens;
  cached_tokens += charge.cached_tokens;
  cache_write_tokens += charge.cache_write_tokens;
  estimated_requests += charge.estimated;
  forgiven += charge.forgiven;
  for (std::size_t kind = 0; kind < first_waste.size(); ++kind) {
    if (charge.first_waste_ms[kind] > 0) first_waste[kind] += waste_of(charge, charge.first_waste_ms[kind]);
  }
  if (charge.unused_memory_ms > 0) unused_memory_waste += waste_of(charge, charge.unused_memory_ms);
  if (charge.abandoned_tokens > 0) abandoned_tokens += charge.abandoned_tokens;
  return *this;
}

Money Totals::waste_charge() const noexcept {
  Money sum = unused_memory_waste.charge;
  for (const auto& kind : first_waste) sum += kind.charge;
  return sum;
}

}  // namespace linegate::store
