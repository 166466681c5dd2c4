#pragma once

#include "fabric/classify/heads.hpp"

namespace linegate::classify {

/// Deals `samples` into `folds` hands, so that each class is spread evenly, and returns the hand of each.
[[nodiscard]] std::vector<std::size_t> deal(const Samples& samples, std::size_t folds);

/// Sets the thresholds of `pack`, whose heads were fitted on `samples`, by refitting them with samples held out.
void calibrate(PackData& pack, const Samples& samples, const std::vector<Topic>& topics);

}  // namespace linegate::classify
