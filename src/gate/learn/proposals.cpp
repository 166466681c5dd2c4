#include "gate/learn/proposals.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "fabric/templates/words.hpp"

namespace linegate::learn {
namespace {

constexpr std::size_t group_size_min = 10;
constexpr std::size_t examples_max = 20;
constexpr std::size_t name_words = 2;
constexpr double likeness_min = 0.1;  // The mean cosine between the prompts of two groups that are joined.

// These say how something is asked, not what about. Shorter words are passed over too.
constexpr std::string_view asking_words =
    " about all and any are been but can could did does don for from get give had has have help how into its just know"
    " let like make many much need not now one out please should show some tell than that the their them then there"
    " these they this use want was way were what when where which who why will with would you your ";

struct Word {
  std::string_view text;
  double weight = 0;
};
using Words = std::map<std::uint64_t, Word>;

Words words_of(std::string_view text) {
  Words words;
  for (auto token = templates::token_at(text, 0); token; token = templates::token_at(text, token.end)) {
    const auto word = text.substr(token.begin, token.end - token.begin);
    const bool is_word = token.sort == templates::Token::Sort::letters || token.sort == templates::Token::Sort::sign;
    if (is_word && word.size() >= 3) words[token.hash] = {word};
  }
  return words;
}

/// Gives each prompt's words their TF-IDF weights, at unit length.
void weigh(std::vector<Words>& prompts) {
  const Words asking = words_of(asking_words);
  std::map<std::uint64_t, double> counts;
  for (Words& words : prompts) {
    std::erase_if(words, [&](const auto& word) { return asking.contains(word.first); });
    for (const auto hash : words | std::views::keys) ++counts[hash];
  }
  for (Words& words : prompts) {
    double squares = 0;
    for (auto& [hash, word] : words) {
      word.weight = std::log(1 + static_cast<double>(prompts.size()) / counts[hash]);
      squares += word.weight * word.weight;
    }
    for (Word& word : words | std::views::values) word.weight /= std::sqrt(squares);
  }
}

double dot(const Words& few, const Words& many) {
  double sum = 0;
  for (const auto& [hash, word] : few) {
    if (const auto other = many.find(hash); other != many.end()) sum += word.weight * other->second.weight;
  }
  return sum;
}

/// Average linkage: joins the two most alike groups until none are alike enough.
std::vector<std::vector<std::size_t>> cluster(const std::vector<Words>& prompts) {
  const std::size_t count = prompts.size();
  std::vector<std::vector<std::size_t>> groups(count);
  std::vector<double> sums(count * count);
  for (std::size_t i = 0; i < count; ++i) {
    groups[i] = {i};
    for (std::size_t j = 0; j < i; ++j) sums[i * count + j] = sums[j * count + i] = dot(prompts[i], prompts[j]);
  }
  for (bool joined = true; std::exchange(joined, false);) {
    // Two groups that are each other's nearest would be joined sooner or later, so one pass can join many.
    const auto nearest_to = [&](std::size_t i) {
      std::pair best{likeness_min, i};
      for (std::size_t j = 0; j < count; ++j) {
        if (j == i || groups[j].empty()) continue;
        best = std::max(best, {sums[i * count + j] / static_cast<double>(groups[i].size() * groups[j].size()), j});
      }
      return best.second;
    };
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t j = groups[i].empty() ? i : nearest_to(i);
      if (j == i || nearest_to(j) != i) continue;
      groups[i].append_range(std::exchange(groups[j], {}));
      for (std::size_t k = 0; k < count; ++k) sums[k * count + i] = sums[i * count + k] += sums[j * count + k];
      joined = true;
    }
  }
  std::erase_if(groups, [](const auto& group) { return group.size() < group_size_min; });
  std::ranges::stable_sort(groups, std::greater{}, std::ranges::size);
  return groups;
}

std::string name_of(const Words& centre) {
  auto words = centre | std::views::values | std::ranges::to<std::vector>();
  std::ranges::stable_sort(words, std::greater{}, &Word::weight);
  Buffer name;
  for (const Word& word : words | std::views::take(name_words)) {
    if (!name.empty()) name.append("-");
    templates::append_folded(name, word.text);
  }
  return std::string{name.view()};
}

}  // namespace

void Unfamiliar::add(Kept prompt, WallTime now) {
  const std::uint64_t hash = templates::hash_loosely(prompt.view());
  if (std::ranges::contains(prompts_, hash, &Prompt::hash)) return;
  if (prompts_.size() == prompts_max) prompts_.pop_front();
  prompts_.push_back({std::move(prompt), hash, now});
}

void Unfamiliar::forget_before(WallTime time) {
  while (!prompts_.empty() && prompts_.front().time < time) prompts_.pop_front();
}

std::vector<Proposal> Unfamiliar::proposals() const {
  std::vector<Words> words;
  words.reserve(prompts_.size());
  for (const Prompt& prompt : prompts_) words.push_back(words_of(prompt.text.view()));
  weigh(words);
  std::vector<Proposal> all;
  for (auto& group : cluster(words)) {
    Words centre;
    for (const std::size_t member : group) {
      for (const auto& [hash, word] : words[member]) centre[hash] = {word.text, centre[hash].weight + word.weight};
    }
    std::ranges::stable_sort(group, std::greater{}, [&](std::size_t member) { return dot(words[member], centre); });
    Proposal& proposal = all.emplace_back(name_of(centre), 1.0 * group.size() / prompts_.size(), group.size());
    for (const std::size_t member : group | std::views::take(examples_max))
      proposal.examples.push_back(prompts_[member].text);
  }
  return all;
}

}  // namespace linegate::learn
