#pragma once

#include <string>

#include "common/base/descriptor.hpp"
#include "gate/switch/settings.hpp"

namespace linegate::switching {

/// The way into one network device, where our program may sit. It stays there when this process ends.
class Hook {
 public:
  [[nodiscard]] static Expected<Hook> find(const std::string& interface);
  /// The same, to change it. Fails while another process holds the same device.
  [[nodiscard]] static Expected<Hook> claim(const std::string& interface);

  /// The program that an earlier run left, at XDP or tc, if there is one.
  [[nodiscard]] Descriptor program() const;
  /// Takes the place of our earlier program with no gap, and never that of anyone else's.
  [[nodiscard]] Expected<void> attach(Kind kind, int program) const;
  void detach(Kind kind) const;

 private:
  Hook(std::string name, int index) : name_(std::move(name)), index_(index) {}
  [[nodiscard]] Descriptor program_at(Kind kind) const;

  std::string name_;
  int index_;
  Descriptor lock_;
};

}  // namespace linegate::switching
