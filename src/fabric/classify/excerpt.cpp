#include "fabric/classify/excerpt.hpp"

#include "common/files/text.hpp"
#include "fabric/classify/pack.hpp"

namespace linegate::classify {
namespace {

constexpr std::size_t head_bytes = 112;
constexpr std::size_t tail_bytes = 240;
constexpr std::size_t cut_word_bytes_max = 24;
constexpr std::size_t short_text_bytes_max = 280;
// Less than this, such as "Thanks!" or "Answer:", is not what a text asks.
constexpr std::size_t question_bytes_min = 16;

constexpr std::size_t none = std::string_view::npos;

bool starts_sentence(std::string_view text, std::size_t at) noexcept {
  if (at < 2) return false;
  const char mark = text[at - 2];
  return text[at - 1] == '\n' || (text[at - 1] == ' ' && (mark == '.' || mark == '?' || mark == '!' || mark == ':'));
}

}  // namespace

Excerpt excerpt_of(std::string_view text) noexcept {
  std::string_view head;
  std::string_view tail;
  if (text.size() > 2 * end_bytes_max) {
    head = files::trim(text.substr(0, end_bytes_max));
    tail = files::trim(text.substr(text.size() - end_bytes_max));
  } else {
    head = tail = files::trim(text);
    if (tail.size() <= head_bytes + tail_bytes) return {{}, tail};
  }
  if (head.size() > head_bytes) {
    const auto space = head.rfind(' ', head_bytes);
    head = head.substr(0, space != none && space + cut_word_bytes_max > head_bytes ? space : head_bytes);
  }
  if (tail.size() > tail_bytes) {
    tail.remove_prefix(tail.size() - tail_bytes);
    if (const auto space = tail.find(' '); space < cut_word_bytes_max) tail.remove_prefix(space);
  }
  return {head, tail};
}

Excerpt question_in(const Excerpt& excerpt) noexcept {
  const auto [head, tail] = excerpt;
  if (head.size() + tail.size() <= short_text_bytes_max) return {};
  const auto end = tail.substr(tail.size() - std::min(tail.size(), tail_bytes));
  const auto last_mark = end.rfind('?');

  if (last_mark == none) {
    const auto opening = (head.empty() ? tail : head).substr(0, head_bytes);
    std::size_t length = question_bytes_min;
    while (length < opening.size() && !starts_sentence(opening, length)) ++length;
    if (const auto first = files::trim(opening.substr(0, length)); first.ends_with('?')) return {first, {}};
  }
  // What follows a question, such as a choice of answers, belongs to it.
  const std::size_t before = std::min(last_mark, end.size());
  for (std::size_t at = before - std::min(before, question_bytes_min); at > 0; --at) {
    if (starts_sentence(end, at)) return {{}, end.substr(at)};
  }
  return {};
}

}  // namespace linegate::classify
