#include "gate/schedule/health.hpp"

#include <algorithm>

namespace linegate::schedule {
namespace {

constexpr std::uint32_t faults_to_eject = 5;
constexpr std::uint32_t failed_probes_to_eject = 2;
constexpr Duration time_out_min = 1s;
constexpr Duration time_out_max = 30s;

}  // namespace

void Health::note(Sign sign, Instant now) noexcept {
  switch (sign) {
    case Sign::none:
      return;
    case Sign::served:
      // A replica that fails its probes is going away, even as it ends the requests that it has.
      if (failed_probes_ == 0) *this = {};
      return;
    case Sign::faulty:
      // It may pass every probe and fail every request, so it stays out for longer each time.
      if (ejected_ || ++faults_ < faults_to_eject) return;
      ejected_ = true;
      time_out_ = std::clamp(time_out_ * 2, time_out_min, time_out_max);
      out_until_ = now + time_out_;
      return;
    case Sign::refused:
    case Sign::unreachable:
      ejected_ = true;
      unreachable_ = sign == Sign::unreachable;
      return;
    case Sign::probe_passed:
      failed_probes_ = 0;
      unreachable_ = false;
      ejected_ &= now < out_until_;
      return;
    case Sign::probe_failed:
      ejected_ |= ++failed_probes_ >= failed_probes_to_eject;
      return;
  }
}

}  // namespace linegate::schedule
