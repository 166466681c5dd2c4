#pragma once

#include <vector>

#include "fabric/classify/heads.hpp"

namespace linegate::classify {

/// The topic of each class of `pack`, on every core.
///
/// The mean of a broad class's examples is partly their subject and partly their style. The words of the vocabulary
/// that are nearest to it have only the subject, so adding their mean helps it to know prompts in other styles.
[[nodiscard]] Expected<std::vector<Topic>> topics_of(const PackData& pack, const Samples& samples,
                                                     const Encoder& encoder);

}  // namespace linegate::classify
