#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "common/base/buffer.hpp"

namespace linegate::translate {

/// One value of a JSON text, as views of that text: no payload is copied. Strings are raw, escapes and all.
class Node {
 public:
  enum class Kind : std::uint8_t { null, boolean, number, string, array, object };

  class Iterator {
   public:
    explicit Iterator(const Node* node) noexcept : node_(node) {}
    const Node& operator*() const noexcept { return *node_; }
    void operator++() noexcept { node_ += node_->span_; }
    bool operator==(const Iterator&) const = default;

   private:
    const Node* node_;
  };

  /// Stands for whatever is absent.
  static const Node none;

  /// False when null or absent.
  explicit operator bool() const noexcept { return kind_ != Kind::null; }
  [[nodiscard]] bool is_string() const noexcept { return kind_ == Kind::string; }
  [[nodiscard]] bool is_array() const noexcept { return kind_ == Kind::array; }
  [[nodiscard]] bool is_object() const noexcept { return kind_ == Kind::object; }
  /// Null, false, zero or empty: what clients send to ask for nothing.
  [[nodiscard]] bool is_blank() const noexcept;

  [[nodiscard]] std::string_view key() const noexcept { return key_; }
  [[nodiscard]] std::string_view json() const noexcept { return json_; }
  /// What lies between a string's quotes. Empty for anything else.
  [[nodiscard]] std::string_view raw() const noexcept { return is_string() ? json_.substr(1, json_.size() - 2) : ""; }
  /// A whole number, and otherwise 0.
  [[nodiscard]] std::uint64_t count() const noexcept;

  const Node& operator[](std::string_view key) const noexcept;
  /// Members or items.
  [[nodiscard]] Iterator begin() const noexcept { return Iterator{this + 1}; }
  [[nodiscard]] Iterator end() const noexcept { return Iterator{this + span_}; }
  [[nodiscard]] const Node& first() const noexcept { return span_ > 1 ? *begin() : none; }

 private:
  friend class Tree;
  std::string_view key_;
  std::string_view json_ = "null";
  std::uint32_t span_ = 1;  // This and all that it holds, which follow it in memory.
  Kind kind_ = Kind::null;
};

/// An index of a JSON object or array that lies in a `Buffer`, for reading its members in any order.
class Tree {
 public:
  static constexpr std::size_t values_max = 500'000;

  /// The root is null if `text` is malformed, or has more than `values_max` values.
  explicit Tree(std::string_view text);
  [[nodiscard]] const Node& root() const noexcept { return nodes_.empty() ? Node::none : nodes_.front(); }

 private:
  template <class Value>
  void add(std::string_view key, Value& value, int depth);

  std::vector<Node> nodes_;
};

/// Whether the raw string stands for a JSON object. If so, the object is appended to `out`. Nothing stands for {}.
[[nodiscard]] bool append_object_in(Buffer& out, std::string_view raw);

[[nodiscard]] bool is_any(std::string_view word, std::initializer_list<std::string_view> words) noexcept;

inline void put_one(Buffer& out, std::string_view text) { out.append(text); }
inline void put_one(Buffer& out, std::integral auto number) { out.append(fmt::format_int{number}.c_str()); }
/// With no white space, so that it fits on one line of an event.
void put_one(Buffer& out, const Node& value);

/// Appends pieces of JSON as they are.
template <class... Pieces>
void put(Buffer& out, const Pieces&... pieces) {
  (put_one(out, pieces), ...);
}

/// Appends the next member or item, after a comma if it is not the first.
template <class... Pieces>
void put_next(Buffer& out, const Pieces&... pieces) {
  if (!out.view().ends_with('[') && !out.view().ends_with('{')) out.append(",");
  put(out, pieces...);
}

/// Appends a member unless its value is null.
inline void put_member(Buffer& out, std::string_view key, const Node& value) {
  if (value) put_next(out, "\"", key, "\":", value);
}

}  // namespace linegate::translate
