#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gate/switch/settings.hpp"

/// Calls to a P4Runtime server: gRPC's framing, over libcurl's HTTP/2.
namespace linegate::switching::grpc {

struct Failure {
  static constexpr int failed_precondition = 9, unavailable = 14;
  int code = unavailable;
  std::string message;
  std::string details;  // An encoded google.rpc.Status.
};

using Replies = Expected<std::vector<std::string>, Failure>;

class Transfer;

/// One connection, for one call at a time.
class Channel {
 public:
  explicit Channel(const P4Settings& server);
  ~Channel();
  /// Blocks until the server has sent all its replies, or for `patience`.
  [[nodiscard]] Replies call(std::string_view method, std::string_view request, Duration patience = 10s);

 private:
  std::unique_ptr<Transfer> transfer_;
};

/// A call that stays open in both directions.
class Stream {
 public:
  explicit Stream(const P4Settings& server);
  ~Stream();

  /// Ends any earlier call.
  void open(std::string_view method);
  void send(std::string_view message);
  /// What has arrived, after waiting for at most `patience`.
  [[nodiscard]] Replies receive(Duration patience);
  /// Cuts that wait short. Any thread may call this.
  void wake() noexcept;

 private:
  void close() noexcept;

  P4Settings server_;
  void* multi_;
  std::unique_ptr<Transfer> transfer_;
};

}  // namespace linegate::switching::grpc
