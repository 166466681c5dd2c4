#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "common/base/time.hpp"
#include "node/rdma/device.hpp"

namespace linegate::rdma {

class Connection;

/// The node's end: memory that one client may write, for as long as this lives. Making and destroying it block.
class Region {
 public:
  /// `memory` must outlive it.
  [[nodiscard]] static Expected<std::unique_ptr<Region>> open(Device& device, std::string_view tenant,
                                                              std::span<char> memory, const Endpoint& client);
  explicit Region(std::unique_ptr<Connection> connection);
  /// Revokes it. No write lands afterwards, so read the memory only then.
  ~Region();

  [[nodiscard]] const Endpoint& endpoint() const noexcept;

  enum class State : std::uint8_t { waiting, written, broken };
  /// Never blocks. After `waiting`, `descriptor` becomes readable when there is more to tell.
  [[nodiscard]] State state() noexcept;
  [[nodiscard]] int descriptor() const noexcept;

 private:
  std::unique_ptr<Connection> connection_;
  State state_ = State::waiting;
};

/// The client's end. Everything blocks.
class Writer {
 public:
  /// `payload` must outlive it.
  [[nodiscard]] static Expected<std::unique_ptr<Writer>> open(Device& device, std::string_view payload);
  explicit Writer(std::unique_ptr<Connection> connection);
  ~Writer();

  [[nodiscard]] const Endpoint& endpoint() const noexcept;
  [[nodiscard]] Expected<void> connect(const Endpoint& node, std::uint8_t dscp);
  /// Writes the payload into `region`, and tells the node that it is all there.
  [[nodiscard]] Expected<void> write(const Endpoint& region, Duration patience);

 private:
  std::unique_ptr<Connection> connection_;
};

}  // namespace linegate::rdma
