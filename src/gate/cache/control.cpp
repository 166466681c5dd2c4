#include "gate/cache/control.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "common/base/text.hpp"
#include "common/files/text.hpp"

namespace linegate::cache {

void Control::read(std::string_view field) noexcept {
  while (!field.empty()) {
    const std::string_view directive = field.substr(0, field.find(','));
    field.remove_prefix(std::min(directive.size() + 1, field.size()));
    const std::string_view name = files::trim(directive.substr(0, directive.find('=')));
    no_store |= same_letters(name, "no-store");
    no_cache |= same_letters(name, "no-cache");
    only_if_cached |= same_letters(name, "only-if-cached");
    if (!same_letters(name, "max-age")) continue;

    std::string_view digits = files::trim(directive.substr(directive.find('=') + 1));
    if (digits.starts_with('"')) digits.remove_prefix(1);
    std::uint32_t seconds = 0;
    if (std::from_chars(digits.begin(), digits.end(), seconds).ec == std::errc::result_out_of_range) continue;
    max_age = std::min<Duration>(max_age.value_or(Duration::max()), std::chrono::seconds{seconds});
  }
}

}  // namespace linegate::cache
