#include "fabric/classify/follow_up.hpp"

#include <algorithm>

#include "fabric/classify/tokenizer.hpp"

namespace linegate::classify {

bool refers_back(std::string_view text) noexcept {
  using namespace std::string_view_literals;
  constexpr std::array openers{"and"sv, "but"sv,  "or"sv,  "so"sv, "ok"sv,     "okay"sv,
                               "now"sv, "then"sv, "yes"sv, "no"sv, "thanks"sv, "also"sv};
  constexpr std::array pointers{"it"sv,       "that"sv,    "this"sv,    "these"sv, "those"sv,   "they"sv,
                                "them"sv,     "again"sv,   "more"sv,    "else"sv,  "instead"sv, "above"sv,
                                "previous"sv, "another"sv, "example"sv, "same"sv};
  const auto has = [](const auto& list, std::string_view word) { return std::ranges::find(list, word) != list.end(); };
  Words words{text, Folding{}};
  bool after_what = false;
  bool first = true;
  for (auto word = words.next(); !word.empty(); word = words.next(), first = false) {
    if ((first && has(openers, word)) || has(pointers, word) || (after_what && word == "about")) return true;
    after_what = word == "what" || word == "how";
  }
  return false;
}

}  // namespace linegate::classify
