#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fabric/classify/pack.hpp"
#include "fabric/watchdog/content.hpp"

namespace linegate::watchdog {

/// A pack as clients hold it, and the domains that a stamp can declare with it. Any thread may use it.
class Edition {
 public:
  /// A `partial` pack was trained on only some of the gate's routes, so `unknown` is not among its domains.
  Edition(classify::Pack pack, bool partial);

  [[nodiscard]] const classify::Pack& pack() const noexcept { return pack_; }
  [[nodiscard]] bool is_partial() const noexcept { return partial_; }

  /// The label that a stamp's domain stands for.
  [[nodiscard]] std::optional<std::uint32_t> label_of(std::string_view domain) const noexcept;
  [[nodiscard]] std::string_view domain_of(std::uint32_t label) const noexcept;

  /// The label that an honest stamp declares: one that the fast tier is sure of, for a request that names its subject.
  [[nodiscard]] std::optional<std::uint32_t> sure_label(const dialect::RequestFacts& facts) const;

 private:
  classify::Pack pack_;
  bool partial_;
  std::vector<std::string> domains_;
  std::vector<std::uint32_t> by_domain_;
};

}  // namespace linegate::watchdog
