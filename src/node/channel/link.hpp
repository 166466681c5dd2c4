#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "common/loop/socket.hpp"
#include "common/seal/seal.hpp"

namespace linegate::node {

/// One end of the channel between a node and a gate. Each end proves that it has their shared key, and every frame is
/// under a MAC that binds it to this connection, its direction and its place. It hides nothing without TLS, so no
/// message holds a secret or a payload.
class Link {
 public:
  enum class End : std::uint8_t { node, gate };
  /// The views last until it returns. A type that it does not know is to be ignored.
  using Listener = std::function<void(std::string_view type, std::string_view body)>;

  static constexpr std::size_t message_bytes_max = 128 << 20;

  /// Queues a message, from any thread. False if there is no connection, or twice the limit is queued already.
  /// One that was queued is still lost if the connection ends.
  bool send(std::string_view type, std::string_view body);

  /// Holds the conversation until it ends, and gives the reason. `socket` is attached to `waiter`. `on_open` is called
  /// once the other end has proved itself, which is when `send` begins to work.
  loop::Task<std::string> run(loop::Socket& socket, loop::Waiter& waiter, End end, std::string_view key,
                              std::function<void()> on_open, Listener on_message);

 private:
  class Conversation;

  std::mutex mutex_;
  std::string queued_;
  std::function<void()> wake_;  // Empty while there is no connection.
};

/// A key that both ends can work out and neither sends. `boot` is new at each start of a node.
[[nodiscard]] seal::Digest derive_secret(std::string_view key, std::string_view boot, std::string_view purpose);

/// The types of the messages that the node and the gate's registry handle themselves.
namespace messages {
constexpr std::string_view hello = "hello";        // To the gate: a `Hello`. It comes first.
constexpr std::string_view report = "report";      // To the gate: a `Report`.
constexpr std::string_view refused = "refused";    // To the node: a sentence.
constexpr std::string_view prefetch = "prefetch";  // To the node: an engine, a line feed and an adapter.
constexpr std::string_view census = "census";      // Either way: a `Census`.
}  // namespace messages

}  // namespace linegate::node
