#include "gate/setup/section.hpp"

#include <charconv>
#include <cmath>

namespace linegate::setup {

using files::Setting;

Section::Section(std::string label, const std::vector<Setting>& maps, std::vector<std::string>& notes)
    : label_(std::move(label)), notes_(&notes) {
  for (const Setting& map : maps) {
    for (const Setting& entry : map.entries()) {
      auto& values = unread_[entry.key()];
      if (!entry.is_list()) values.clear();
      values.push_back(entry);
    }
  }
}

std::vector<Setting> Section::take(const std::string& key) {
  auto node = unread_.extract(key);
  return node ? std::move(node.mapped()) : std::vector<Setting>{};
}

Section Section::section(const std::string& key) {
  return {label_.empty() ? key : fmt::format("{}.{}", label_, key), take(key), *notes_};
}

std::vector<Setting> Section::items(const std::string& key) {
  std::vector<Setting> all;
  for (const Setting& list : take(key)) all.append_range(list.items());
  return all;
}

std::vector<Setting> Section::entries(const std::string& key) {
  const auto values = take(key);
  return values.empty() ? values : values.back().entries();
}

std::optional<std::string> Section::text(const std::string& key) {
  const auto values = take(key);
  if (values.empty() || values.back().items().empty()) return {};
  if (!values.back().is_list() && !values.back().is_map()) return values.back().text();
  note(key, "not carried over, since it is not a single value");
  return {};
}

std::optional<std::int64_t> Section::count(const std::string& key, std::int64_t least, std::int64_t most) {
  const auto digits = text(key);
  if (!digits) return {};
  double number = -1;
  const char* end = std::from_chars(digits->data(), digits->data() + digits->size(), number).ptr;
  number = std::ceil(number);
  if (*end == '\0' && number >= static_cast<double>(least) && number <= static_cast<double>(most)) {
    return static_cast<std::int64_t>(number);
  }
  note(key, fmt::format("not carried over, since it is not a number from {} to {}", least, most));
  return {};
}

void Section::note(const std::string& key, std::string_view what) const {
  notes_->push_back(fmt::format("{}{}{}: {}", label_, label_.empty() || key.empty() ? "" : ".", key, what));
}

void Section::note_rest(const std::map<std::string_view, std::string_view>& reasons) {
  for (const auto& [key, values] : std::exchange(unread_, {})) {
    note(key, reasons.contains(key) ? fmt::format("not carried over; {}", reasons.at(key)) : "not carried over");
  }
}

}  // namespace linegate::setup
