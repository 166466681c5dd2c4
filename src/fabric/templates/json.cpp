#include "fabric/templates/json.hpp"

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "common/base/text.hpp"

namespace linegate::templates {
namespace {

using Tree = nlohmann::json;

constexpr int depth_max = 128;

const Tree& tree_of(const std::shared_ptr<const void>& node) noexcept {
  static const Tree absent;
  return node ? *static_cast<const Tree*>(node.get()) : absent;
}

bool is_shallow(const Tree& tree, int depth) {
  if (!tree.is_structured()) return true;
  return depth < depth_max &&
         std::all_of(tree.begin(), tree.end(), [&](const Tree& inner) { return is_shallow(inner, depth + 1); });
}

}  // namespace

std::optional<Json> Json::parse(std::string_view text) {
  auto tree = std::make_shared<const Tree>(Tree::parse(text, nullptr, false));
  if (tree->is_discarded() || !is_shallow(*tree, 0)) return {};
  return Json{std::move(tree), "the document"};
}

Json::operator bool() const noexcept { return !tree_of(node_).is_null(); }
bool Json::is_text() const noexcept { return tree_of(node_).is_string(); }
bool Json::is_number() const noexcept { return tree_of(node_).is_number(); }
bool Json::is_list() const noexcept { return tree_of(node_).is_array(); }

void Json::expect(bool holds, std::string_view what) const {
  if (!holds) throw BadJson{fmt::format("\"{}\" must be {}", name_, what)};
}

Json Json::operator[](std::string_view key) const {
  if (const auto* members = tree_of(node_).get_ptr<const Tree::object_t*>()) {
    for (const auto& [name, value] : *members) {
      if (same_letters(name, key)) return {{node_, &value}, key};
    }
  }
  return {nullptr, key};
}

std::vector<Json> Json::items() const {
  expect(!*this || is_list(), "a list");
  std::vector<Json> all;
  for (const Tree& item : tree_of(node_)) all.push_back({{node_, &item}, name_});
  return all;
}

std::string_view Json::text() const {
  expect(is_text(), "a string");
  return tree_of(node_).get_ref<const std::string&>();
}

double Json::number() const {
  expect(is_number(), "a number");
  return tree_of(node_).get<double>();
}

bool Json::flag() const {
  expect(!*this || tree_of(node_).is_boolean(), "true or false");
  return *this && tree_of(node_).get<bool>();
}

std::vector<std::uint64_t> Json::hashes() const {
  const std::string_view digits = text();
  expect(digits.size() % 16 == 0, "groups of 16 hexadecimal digits");
  std::vector<std::uint64_t> all(digits.size() / 16);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const char* const begin = digits.data() + 16 * i;
    expect(std::from_chars(begin, begin + 16, all[i], 16).ptr == begin + 16, "hexadecimal");
  }
  return all;
}

std::uint64_t Json::hash() const {
  const auto all = hashes();
  expect(all.size() == 1, "16 hexadecimal digits");
  return all.front();
}

std::string Json::dump() const { return tree_of(node_).dump(); }

std::string hex_of(std::span<const std::uint64_t> hashes) {
  std::string digits;
  for (const auto hash : hashes) fmt::format_to(std::back_inserter(digits), "{:016x}", hash);
  return digits;
}

}  // namespace linegate::templates
