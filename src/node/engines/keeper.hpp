#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/expected.hpp"
#include "common/loop/socket.hpp"

/// A keeper is a small process between the node and one engine. It adopts whatever the engine starts, and kills it all
/// when the engine exits or the node goes, however the node goes. It is this program, run with `keeper_command`.
namespace linegate::node {

constexpr std::string_view keeper_command = "engine-keeper";

/// The keeper's `main`. `arguments` follow `keeper_command`, and end with a null.
[[nodiscard]] int keep(char** arguments);

struct Launch {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  // On top of the node's own.
  std::filesystem::path folder;
  /// Without one, what the engine prints is kept only until it is ready, since afterwards it may quote a prompt.
  std::filesystem::path log;
  std::vector<unsigned> cores;
  std::vector<std::filesystem::path> joins;  // Files that the engine writes its id to before it starts.
  std::vector<std::filesystem::path> owned;  // Folders that are removed afterwards.
};

void remove_folders(const std::vector<std::filesystem::path>& folders) noexcept;

/// The node's hold on a keeper. Dropping it kills the engine.
class Keeper {
 public:
  /// The keeper's end wakes `waiter`. The launch's folders are removed even if this fails.
  [[nodiscard]] static Expected<std::unique_ptr<Keeper>> start(loop::Waiter& waiter, const Launch& launch);
  Keeper(loop::Loop& loop, int lifeline, std::vector<std::filesystem::path> owned);
  Keeper(const Keeper&) = delete;
  ~Keeper();

  /// Of the engine and what it starts.
  [[nodiscard]] pid_t session() const noexcept { return id_; }
  [[nodiscard]] bool has_ended() const noexcept { return lifeline_.has_news(); }

  /// From now on the engine's output is dropped.
  void note_ready() const noexcept;
  /// Asks the engine to stop if it has not, waits until nothing of it is left, and says how it ended.
  loop::Task<std::string> end(loop::Loop& loop);

 private:
  int descriptor_;
  loop::Socket lifeline_;
  std::vector<std::filesystem::path> owned_;
  pid_t id_ = 0;
  bool has_cleaned_up_ = false;
};

}  // namespace linegate::node
