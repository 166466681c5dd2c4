#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace linegate::classify {

/// A double-array trie over bytes: one load for each step down.
class Trie {
 public:
  using Node = std::uint32_t;
  static constexpr Node root = 0;
  static constexpr std::uint32_t none = 0xFFFFFFFF;

  Trie() = default;
  /// Of two equal keys, the greater value is kept.
  explicit Trie(std::vector<std::pair<std::string_view, std::uint32_t>> entries);

  /// Moves `node` down by one byte. False, with `node` as it was, if no key goes that way.
  [[nodiscard]] bool step(Node& node, char byte) const noexcept {
    const Node child = cells_[node].base + static_cast<unsigned char>(byte);
    if (cells_[child].parent != node) return false;
    node = child;
    return true;
  }
  /// `none` unless a key ends here.
  [[nodiscard]] std::uint32_t value(Node node) const noexcept { return cells_[node].value; }

 private:
  struct Cell {
    Node base = 0;
    Node parent = none;
    std::uint32_t value = none;
  };
  std::vector<Cell> cells_;
};

}  // namespace linegate::classify
