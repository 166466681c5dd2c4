#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/expected.hpp"
#include "common/base/time.hpp"

namespace linegate::protocol {
struct Grant;
}

namespace linegate::client {

/// The head of a reply.
struct Reply {
  int status = 0;
  std::vector<std::pair<std::string, std::string>> fields;

  /// The first field of that name in any letter case, or empty.
  [[nodiscard]] std::string_view field(std::string_view name) const noexcept;
};

/// Takes each piece of a reply's body as it arrives. False ends the call.
using OnBytes = std::function<bool(const Reply& head, std::string_view bytes)>;

/// HTTP to one gate with one key, over connections that are kept. Any thread may call.
class Link {
 public:
  /// With no `ca_file`, SSL_CERT_FILE or else the system's authorities are trusted.
  Link(std::string_view url, std::string_view key, std::string ca_file);

  struct Call {
    std::string_view path;
    /// With none, it is a GET.
    std::optional<std::string_view> body;
    /// Each is "Name: value".
    std::vector<std::string> fields;
    /// With no byte moving.
    Duration patience = 30s;
    /// With one, the call goes to its node, with the ticket in place of the key.
    const protocol::Grant* grant = nullptr;
    bool deletes = false;
    /// Takes the head of each 1xx reply. False ends the call.
    std::function<bool(const Reply&)> on_interim;
  };
  /// Blocks until the reply has ended. Any status is a success.
  [[nodiscard]] Expected<Reply> call(const Call& call, const OnBytes& on_bytes);

  /// Ends every call within about a second, for good.
  void cancel() noexcept { cancelled_ = true; }

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  [[nodiscard]] Handle take_handle();

  std::string url_;
  std::string authorization_;
  std::string ca_file_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace linegate::client
