#include "fabric/watchdog/edition.hpp"

#include <algorithm>

#include "fabric/classify/weights.hpp"

namespace linegate::watchdog {

using classify::Answer;

Edition::Edition(classify::Pack pack, bool partial) : pack_(std::move(pack)), partial_(partial) {
  for (const std::string& label : pack_.labels()) {
    by_domain_.push_back(domains_.size());
    domains_.push_back(protocol::domain_of(label));
  }
  if (!partial_ && pack_.data().rejects) by_domain_.push_back(Answer::unknown);
  std::ranges::sort(by_domain_, {}, [this](std::uint32_t label) { return domain_of(label); });
}

std::optional<std::uint32_t> Edition::label_of(std::string_view domain) const noexcept {
  const auto found = std::ranges::lower_bound(by_domain_, domain, {}, [this](auto label) { return domain_of(label); });
  if (found == by_domain_.end() || domain_of(*found) != domain) return {};
  return *found;
}

std::string_view Edition::domain_of(std::uint32_t label) const noexcept {
  return label < domains_.size() ? domains_[label] : pack_.name_of(label);
}

std::optional<std::uint32_t> Edition::sure_label(const dialect::RequestFacts& facts) const {
  const auto subject = subject_of(pack_, facts);
  if (!subject || !subject->answer.sure || subject->answer.follow_up) return {};
  if (partial_ && subject->answer.label == Answer::unknown) return {};
  return subject->answer.label;
}

}  // namespace linegate::watchdog
