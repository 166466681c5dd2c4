#include "gate/learn/shape.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <vector>

namespace linegate::learn {
namespace {

using templates::Kind;
using templates::mix;
using templates::Token;
using Tokens = std::vector<Token>;

constexpr std::size_t alignment_cells_max = 1 << 20;  // Prompts that differ over a longer stretch are not aligned.
constexpr std::size_t gap_units_max = 400;
constexpr std::size_t ignored_words_max = 2;
constexpr std::size_t joined_tokens_max = 32;

Tokens tokens_of(std::string_view text) {
  Tokens all;
  for (Token token = templates::token_at(text, 0); token; token = templates::token_at(text, token.end)) {
    all.push_back(token);
  }
  return all;
}

std::string_view text_of(std::string_view text, const Token& first, const Token& last) {
  return text.substr(first.begin, last.end - first.begin);
}

/// The words of `own`, with one mark for each stretch of those that `other` has too.
std::uint64_t residue(const Tokens& own, const Tokens& other, bool drops_numbers) {
  std::vector<std::uint64_t> theirs;
  for (const Token& token : other) theirs.push_back(token.hash);
  std::ranges::sort(theirs);
  std::uint64_t hash = 0;
  bool dropping = false;
  for (const Token& token : own) {
    if (token.sort == Token::Sort::mark) continue;
    const bool drop =
        (drops_numbers && token.sort == Token::Sort::digits) || std::ranges::binary_search(theirs, token.hash);
    if (!drop || !dropping) hash = mix(hash, drop ? 0 : token.hash);
    dropping = drop;
  }
  return hash;
}

/// Joins the tokens of each word or date, such as A-17 or 2031-03-05.
Tokens joined(std::string_view text, const Tokens& tokens) {
  Tokens units;
  for (std::size_t first = 0, last = 0; first < tokens.size(); first = ++last) {
    const std::size_t end = std::min(tokens.size(), first + joined_tokens_max);
    for (std::size_t i = first + 1; i < end && tokens[i].begin == tokens[i - 1].end; ++i) {
      const auto whole = text_of(text, tokens[first], tokens[i]);
      if (templates::is_word(whole) || templates::is_date(whole)) last = i;
    }
    const auto hash = templates::hash_loosely(text_of(text, tokens[first], tokens[last]));
    units.push_back({tokens[first].begin, tokens[last].end, hash, tokens[first].sort});
  }
  return units;
}

/// The places, in each, of a longest common subsequence.
using Pairs = std::vector<std::pair<std::size_t, std::size_t>>;
std::optional<Pairs> align(const Tokens& a, const Tokens& b) {
  const auto same = [](const Token& x, const Token& y) { return x.hash == y.hash; };
  const std::size_t head = std::ranges::mismatch(a, b, same).in1 - a.begin();
  const std::size_t tail =
      std::mismatch(a.rbegin(), a.rend() - head, b.rbegin(), b.rend() - head, same).first - a.rbegin();
  const std::size_t rows = a.size() - head - tail;
  const std::size_t columns = b.size() - head - tail;
  if (rows * columns > alignment_cells_max) return {};
  std::vector<std::uint16_t> table((rows + 1) * (columns + 1));
  const auto rest = [&](std::size_t i, std::size_t j) -> std::uint16_t& { return table[i * (columns + 1) + j]; };
  for (std::size_t i = rows; i-- > 0;) {
    for (std::size_t j = columns; j-- > 0;) {
      rest(i, j) = same(a[head + i], b[head + j]) ? rest(i + 1, j + 1) + 1 : std::max(rest(i + 1, j), rest(i, j + 1));
    }
  }
  Pairs pairs;
  for (std::size_t i = 0; i < head; ++i) pairs.emplace_back(i, i);
  for (std::size_t i = 0, j = 0; i < rows && j < columns;) {
    if (same(a[head + i], b[head + j])) {
      pairs.emplace_back(head + i++, head + j++);
    } else {
      ++(rest(i + 1, j) >= rest(i, j + 1) ? i : j);
    }
  }
  for (std::size_t i = tail; i > 0; --i) pairs.emplace_back(a.size() - i, b.size() - i);
  return pairs;
}

bool has_whole(std::string_view text, std::string_view piece) {
  for (auto at = text.find(piece); at != std::string_view::npos; at = text.find(piece, at + 1)) {
    if (!templates::is_inside_word(text, at) && !templates::is_inside_word(text, at + piece.size())) return true;
  }
  return false;
}

struct Way {
  bool joins_words;
  bool slot_for_each_unit;
};

/// One try at generalising.
class Generaliser {
 public:
  Generaliser(std::span<const Sample> samples, Way way) : samples_(samples), way_(way) {
    for (const Sample& sample : samples) {
      const auto prompt = prompts_.emplace_back(templates::without_closing(sample.prompt.view()));
      units_.push_back(way.joins_words ? joined(prompt, tokens_of(prompt)) : tokens_of(prompt));
    }
  }

  std::optional<templates::Spec> run() {
    if (!find_anchors() || !find_slots() || !find_copies() || !choose_kinds()) return {};
    templates::Spec spec{.ask = {ask()}, .answer = answer()};
    for (const Slot& slot : slots_) spec.checked.push_back({.divides = slot.divides});
    return spec;
  }

 private:
  struct Slot {
    std::vector<std::string_view> values;  // One for each sample.
    bool follows_slot = false;
    bool copied = false;
    bool divides = false;
    Kind kind = Kind::text;

    [[nodiscard]] bool all(bool (*test)(std::string_view) noexcept) const { return std::ranges::all_of(values, test); }
    [[nodiscard]] std::size_t bytes() const {
      return std::transform_reduce(values.begin(), values.end(), 0UZ, std::plus{}, std::ranges::size);
    }
    [[nodiscard]] auto variety() const { return std::pair{std::set(values.begin(), values.end()).size(), bytes()}; }
  };
  /// Where the first sample's answer copies a slot.
  struct Copy {
    std::size_t at;
    std::size_t slot;
  };

  /// Finds the units that all prompts have in the same order.
  bool find_anchors() {
    Tokens common = units_.front();
    for (std::size_t i = 0; i < common.size(); ++i) anchors_.push_back({i});
    for (const Tokens& units : units_ | std::views::drop(1)) {
      const auto pairs = align(common, units);
      if (!pairs) return false;
      std::size_t kept = 0;
      for (const auto& [anchor, place] : *pairs) {
        anchors_[anchor].push_back(place);
        anchors_[kept].swap(anchors_[anchor]);
        common[kept++] = common[anchor];
      }
      anchors_.resize(kept);
      common.resize(kept);
    }
    return !anchors_.empty();
  }

  bool find_slots() {
    for (std::size_t gap = 0; gap <= anchors_.size(); ++gap) {
      const std::size_t before = slots_.size();
      for (std::size_t sample = 0; sample < samples_.size(); ++sample) {
        const std::size_t from = gap == 0 ? 0 : anchors_[gap - 1][sample] + 1;
        const std::size_t to = gap == anchors_.size() ? units_[sample].size() : anchors_[gap][sample];
        if (to - from > gap_units_max) return false;
        const auto values = divide(sample, from, to);
        if (sample == 0) slots_.resize(before + values.size());
        if (slots_.size() != before + values.size() || slots_.size() > templates::slots_max) return false;
        for (std::size_t i = 0; i < values.size(); ++i) {
          slots_[before + i].values.push_back(values[i]);
          slots_[before + i].follows_slot = i > 0;
        }
      }
    }
    return !slots_.empty();
  }

  /// The values in one gap between anchors: each is as long as what the answer copies in one piece.
  [[nodiscard]] std::vector<std::string_view> divide(std::size_t sample, std::size_t from, std::size_t to) const {
    std::vector<std::string_view> values;
    const auto text = [&](std::size_t last) {
      return text_of(prompts_[sample], units_[sample][from], units_[sample][last]);
    };
    while (from < to && values.size() <= templates::slots_max) {
      std::size_t last = way_.slot_for_each_unit ? from : to - 1;
      while (last > from && !has_whole(samples_[sample].answer.view(), text(last))) --last;
      values.push_back(text(last));
      from = last + 1;
    }
    return values;
  }

  /// Reads all answers in step. At each place they either copy the same slot or have the same byte.
  bool find_copies() {
    std::vector<std::string_view> rests;
    for (const Sample& sample : samples_) rests.push_back(sample.answer.view());
    while (!rests.front().empty()) {
      Slot* longest = nullptr;
      for (Slot& slot : slots_) {
        const bool copied =
            std::ranges::equal(rests, slot.values, [](auto rest, auto value) { return rest.starts_with(value); });
        if (copied && (!longest || slot.bytes() > longest->bytes())) longest = &slot;
      }
      if (longest) {
        longest->copied = true;
        copies_.push_back(
            {samples_.front().answer.size() - rests.front().size(), static_cast<std::size_t>(longest - slots_.data())});
      } else if (!std::ranges::all_of(rests, [&](auto rest) { return rest.starts_with(rests.front().front()); })) {
        return false;
      }
      for (std::size_t i = 0; i < rests.size(); ++i) rests[i].remove_prefix(longest ? longest->values[i].size() : 1);
    }
    return std::ranges::all_of(rests, &std::string_view::empty);
  }

  bool choose_kinds() {
    std::size_t ignored_words = 0;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      const bool touches = slot.follows_slot || (i + 1 < slots_.size() && slots_[i + 1].follows_slot);
      slot.kind = slot.all(templates::is_number)                              ? Kind::number
                  : slot.all(templates::is_date)                              ? Kind::date
                  : slot.all(templates::is_word) && (touches || !slot.copied) ? Kind::word
                                                                              : Kind::text;
      if (slot.copied || slot.kind == Kind::number || slot.kind == Kind::date) continue;
      if (slot.kind == Kind::text || ++ignored_words > ignored_words_max) return false;
    }
    // Nothing in the prompt shows where a text ends and words begin, so the less varied must be a known value.
    for (std::size_t i = 1; i < slots_.size(); ++i) {
      Slot& left = slots_[i - 1];
      Slot& right = slots_[i];
      const auto is_wordy = [](const Slot& slot) { return slot.kind == Kind::text || slot.kind == Kind::word; };
      if (!right.follows_slot || !is_wordy(left) || !is_wordy(right) || left.divides) continue;
      if (left.kind == Kind::word && right.kind == Kind::word) continue;
      Slot& divider =
          left.kind == Kind::word || (right.kind == Kind::text && left.variety() < right.variety()) ? left : right;
      divider.divides = true;
      divider.kind = Kind::text;
    }
    return true;
  }

  static char name_of(std::size_t slot) { return static_cast<char>('a' + slot); }

  [[nodiscard]] Kept ask() const {
    constexpr std::array<std::string_view, templates::kinds> types{"number", "word", "date", "", "text"};
    const std::string_view prompt = prompts_.front();
    std::vector<std::string_view> constants;
    const char* from = prompt.begin() + units_.front().front().begin;
    for (const Slot& slot : slots_) {
      constants.emplace_back(from, slot.values.front().begin());
      from = slot.values.front().end();
    }
    constants.emplace_back(from, prompt.end());
    return write(constants, true, [&](std::size_t i) {
      const bool is_long =
          std::ranges::max(slots_[i].values, {}, std::ranges::size).size() > templates::text_bytes_usual / 2;
      return fmt::format("{{{}:{}{}}}", name_of(i), types[static_cast<std::size_t>(slots_[i].kind)],
                         is_long && slots_[i].kind == Kind::text ? fmt::format("({})", templates::text_bytes_max) : "");
    });
  }

  [[nodiscard]] Kept answer() const {
    const std::string_view first = samples_.front().answer.view();
    std::vector<std::string_view> constants;
    std::size_t from = 0;
    for (const auto& [at, slot] : copies_) {
      constants.push_back(first.substr(from, at - from));
      from = at + slots_[slot].values.front().size();
    }
    constants.push_back(first.substr(from));
    return write(constants, false, [&](std::size_t i) { return fmt::format("{{{}}}", name_of(copies_[i].slot)); });
  }

  /// The constants, with `between(i)` after each but the last.
  template <class Between>
  static Kept write(const std::vector<std::string_view>& constants, bool folds, Between between) {
    const bool doubled = std::ranges::any_of(constants, [](auto constant) { return constant.contains('{'); });
    Buffer out;
    for (std::size_t i = 0; i < constants.size(); ++i) {
      Buffer folded;
      if (folds) templates::append_folded(folded, constants[i]);
      templates::append_constant(out, folds ? folded.view() : constants[i], doubled);
      if (i + 1 < constants.size()) out.append(between(i));
    }
    return out.view();
  }

  std::span<const Sample> samples_;
  Way way_;
  std::vector<std::string_view> prompts_;
  std::vector<Tokens> units_;
  std::vector<std::vector<std::size_t>> anchors_;  // The place of each in every sample.
  std::vector<Slot> slots_;
  std::vector<Copy> copies_;
};

}  // namespace

std::array<std::uint64_t, 2> fingerprints(std::string_view prompt, std::string_view answer) {
  const Tokens asked = tokens_of(templates::without_closing(prompt));
  const Tokens answered = tokens_of(answer);
  const std::uint64_t of_answer = residue(answered, asked, false);
  const std::size_t spaces = std::ranges::count(prompt, ' ');
  return {mix(of_answer, residue(asked, answered, true)),
          mix(mix(of_answer, spaces), asked.empty() ? 0 : asked.front().hash)};
}

std::optional<templates::Spec> generalise(std::span<const Sample> samples) {
  for (const Way way : {Way{true, false}, Way{true, true}, Way{false, false}}) {
    if (auto spec = Generaliser{samples, way}.run()) return spec;
  }
  return {};
}

}  // namespace linegate::learn
