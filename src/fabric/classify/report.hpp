#pragma once

#include <span>
#include <string>
#include <string_view>

#include "fabric/classify/train.hpp"

namespace linegate::classify {

/// One line of JSON with the label, score and tier of `text`, and with why if `explained`.
[[nodiscard]] Expected<std::string> json_line(const Pack& pack, std::string_view text, const Encoder* encoder,
                                              bool explained);

/// For a person: the accuracy, the commonest confusions, and the examples that look mislabelled.
[[nodiscard]] std::string evaluation(std::span<const Example> examples, std::span<const Outcome> outcomes);

}  // namespace linegate::classify
