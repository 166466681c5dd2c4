#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/buffer.hpp"
#include "common/base/time.hpp"
#include "fabric/protocol/envelope.hpp"
#include "fabric/templates/bundle.hpp"
#include "fabric/watchdog/edition.hpp"

/// What a client does to a request before it leaves. Nothing here reads a clock, a socket or a disk.
namespace linegate::client {

/// A pack from the gate, checked and ready.
struct HeldPack {
  protocol::Manifest manifest;
  /// Nothing when the agent has no route to choose, or when this build would not read a request as the gate does.
  std::optional<watchdog::Edition> edition;

  [[nodiscard]] static Expected<std::shared_ptr<const HeldPack>> open(std::string_view envelope,
                                                                      const std::optional<seal::PublicKey>& signer);
};

/// All that a client has had from its gate. Either part may be missing.
struct Knowledge {
  std::shared_ptr<const HeldPack> pack;
  std::shared_ptr<const templates::Bundle> templates;
  /// When the gate last said that `templates` were current.
  Instant templates_confirmed;
};

/// Given when a request may be answered with no network.
struct Occasion {
  Instant now;
  WallTime wall;
  /// Random. It picks the answers that are audited, and names the reply.
  std::uint64_t chance = 0;
};

struct Prepared {
  /// The value for `Linegate-Stamp`. Empty for a path that takes no prompt.
  std::string stamp;
  /// Send the request with "Cache-Control: no-cache", so that the gate checks a learned template against its model.
  bool audit = false;
  /// The stamp with the body's outline, by which to ask for a flow. Empty when the body is to go through the gate.
  std::string flow_stamp;

  /// When this is not empty, it is the whole body of a reply with status 200, and nothing need be sent.
  Buffer reply;
  std::string_view content_type;  // A constant.
  std::string template_id;
};

/// `path` is what follows /v1, and `body` the very bytes that will be sent. A body that the gate would refuse gets
/// a stamp with its length alone.
[[nodiscard]] Prepared prepare(const Knowledge& known, std::string_view path, std::string_view body,
                               const std::optional<Occasion>& local = {}, std::size_t direct_bytes = SIZE_MAX);

}  // namespace linegate::client
