#include "fabric/classify/trie.hpp"

#include <algorithm>

namespace linegate::classify {

Trie::Trie(std::vector<std::pair<std::string_view, std::uint32_t>> entries) {
  constexpr std::size_t byte_values = 256;
  // Gaps further back than this are given up, which keeps building linear.
  constexpr std::size_t searched_cells_max = 512;
  struct Branch {
    Node node;
    std::size_t first, last, depth;
  };

  std::ranges::sort(entries);
  cells_.resize(2 * byte_values);
  std::size_t first_free = byte_values;
  std::vector<Branch> pending{{root, 0, entries.size(), 0}};
  std::vector<Branch> children;
  while (!pending.empty()) {
    auto [node, first, last, depth] = pending.back();
    pending.pop_back();
    for (; first < last && entries[first].first.size() == depth; ++first) cells_[node].value = entries[first].second;

    // Until a base is found, a child's `node` is its byte.
    children.clear();
    for (; first < last; ++first) {
      const Node byte = static_cast<unsigned char>(entries[first].first[depth]);
      if (children.empty() || children.back().node != byte) children.push_back({byte, first, first, depth + 1});
      ++children.back().last;
    }
    if (children.empty()) continue;

    first_free = std::max(first_free, cells_.size() - std::min(cells_.size(), searched_cells_max));
    while (cells_[first_free].parent != none) ++first_free;
    std::size_t base = first_free - children.front().node;
    const auto is_taken = [&](const Branch& child) {
      return base + child.node < cells_.size() && cells_[base + child.node].parent != none;
    };
    while (std::ranges::any_of(children, is_taken)) ++base;

    cells_.resize(std::max(cells_.size(), base + byte_values + 1));
    cells_[node].base = base;
    for (auto child : children) {
      child.node += base;
      cells_[child.node].parent = node;
      pending.push_back(child);
    }
  }
}

}  // namespace linegate::classify
