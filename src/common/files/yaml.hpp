#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/base/expected.hpp"
#include "common/base/time.hpp"

namespace linegate::files {

/// Thrown by `Setting`. `read_settings` turns it into a value, so that a loader reads as a straight list.
struct BadSetting : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One place in a YAML file, which may be absent. A reader that does not find what it asks for throws
/// `BadSetting` with the file, the line and the fix. `${NAME}` in a value reads the environment; `$${` is `${`.
class Setting {
 public:
  [[nodiscard]] static Expected<Setting> load(const std::filesystem::path& file);
  /// `file` is for messages and relative paths.
  [[nodiscard]] static Expected<Setting> parse(const std::string& yaml, const std::filesystem::path& file);

  /// False when absent. A key with nothing after it is present, and an empty map or list.
  explicit operator bool() const noexcept { return present_; }
  [[nodiscard]] bool is_list() const noexcept;
  [[nodiscard]] bool is_map() const noexcept;
  /// The last key on the way here, and all of them joined by dots.
  [[nodiscard]] const std::string& key() const noexcept { return key_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  [[nodiscard]] Setting operator[](std::string_view key) const;
  /// Refuses any other key, so that a misspelt setting is never ignored.
  void allow(const std::vector<std::string_view>& keys) const;
  /// A map's values in file order; none when absent.
  [[nodiscard]] std::vector<Setting> entries() const;
  /// A list's items. A lone value counts as a list of one; none when absent.
  [[nodiscard]] std::vector<Setting> items() const;

  [[nodiscard]] std::string text() const;
  /// May be NaN or infinite.
  [[nodiscard]] double number() const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] bool flag() const;
  /// A number and a unit: ns, us, ms, s, m, h or d.
  [[nodiscard]] Duration duration() const;
  /// A number with no unit, or with KB, MB, GB, KiB, MiB or GiB.
  [[nodiscard]] std::uint64_t bytes() const;
  /// Relative to the file.
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] std::filesystem::path folder() const { return file_->parent_path(); }
  /// The index of the value among `choices`, in any letter case.
  [[nodiscard]] std::size_t choice(const std::vector<std::string_view>& choices) const;

  /// Throws "FILE:LINE: message". An absent setting has the line of the nearest one around it.
  [[noreturn]] void fail(std::string_view message) const;

 private:
  struct Node;
  [[nodiscard]] Setting child(std::string key, const Node* node) const;
  [[nodiscard]] const Node* map() const;

  std::shared_ptr<const Node> root_;
  std::shared_ptr<const std::filesystem::path> file_;
  const Node* node_ = nullptr;
  bool present_ = false;
  std::string key_;
  std::string name_;
};

/// Runs `read` on a loaded file. Returns its result, or the first mistake.
template <class Read>
[[nodiscard]] Expected<std::invoke_result_t<Read, const Setting&>> read_settings(const Expected<Setting>& root,
                                                                                 Read read) {
  if (!root) return unexpected(root.error());
  try {
    return read(*root);
  } catch (const BadSetting& mistake) {
    return unexpected(std::string{mistake.what()});
  }
}

}  // namespace linegate::files
