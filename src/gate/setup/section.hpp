#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files/yaml.hpp"

namespace linegate::setup {

/// A map in another program's configuration, which knows what has not been read of it. Mistakes in its shape throw
/// `files::BadSetting`.
class Section {
 public:
  /// `notes` outlives it. Later maps win over earlier ones, except that their lists are joined.
  Section(std::string label, const std::vector<files::Setting>& maps, std::vector<std::string>& notes);

  [[nodiscard]] const std::string& label() const noexcept { return label_; }
  void rename(std::string label) { label_ = std::move(label); }

  // Each of these counts the key as carried over. A value of the wrong kind gets a note, and reads as absent.

  [[nodiscard]] Section section(const std::string& key);
  [[nodiscard]] std::vector<files::Setting> items(const std::string& key);
  [[nodiscard]] std::vector<files::Setting> entries(const std::string& key);
  /// Just as it is written.
  [[nodiscard]] std::optional<std::string> text(const std::string& key);
  /// Rounded up.
  [[nodiscard]] std::optional<std::int64_t> count(const std::string& key, std::int64_t least, std::int64_t most);

  void note(const std::string& key, std::string_view what) const;
  /// Gives a note to each key that has not been read, with its entry in `reasons` if it has one.
  void note_rest(const std::map<std::string_view, std::string_view>& reasons);

 private:
  [[nodiscard]] std::vector<files::Setting> take(const std::string& key);

  std::string label_;
  std::map<std::string, std::vector<files::Setting>> unread_;
  std::vector<std::string>* notes_;
};

}  // namespace linegate::setup
