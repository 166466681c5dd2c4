#pragma once

#include <array>
#include <functional>
#include <string_view>

#include "common/http/reader.hpp"
#include "common/http/sink.hpp"
#include "common/loop/socket.hpp"

namespace linegate::http {

struct ClientLimits {
  std::uint32_t head_bytes_max = 32 * 1024;  // Beyond this we answer 431.
  std::uint64_t body_bytes_max = 32 << 20;   // Beyond this, 413.
  Duration head_deadline = 10s;              // In total, so a trickle cannot extend it. Then 408.
  Duration keep_alive = 75s;                 // Between requests. Then the connection closes.
  Duration idle = 5min;                      // With no byte of a body moving. Then 408, or the connection closes.
  std::string_view upload_path;              // Its handler takes the body in pieces, so it has the next limit instead.
  std::uint64_t upload_bytes_max = 0;
};

/// Why a request could not be read, as an HTTP status and a sentence for its sender.
struct BadRequest {
  int status = 400;
  std::string message;
};

class Exchange;

/// What a server does with its requests.
class Handler {
 public:
  virtual ~Handler() = default;
  /// Called once the head is in.
  virtual loop::Task<> handle(Exchange& exchange) = 0;
  virtual loop::Task<> refuse(Exchange& exchange, const BadRequest& bad) = 0;
};

/// One client connection, seen as the request now on it and the reply to that.
class Exchange final : public Sink {
 public:
  Exchange(loop::Loop& loop, int descriptor, loop::TlsSession tls, const ClientLimits& limits);

  /// Serves requests until the connection ends.
  loop::Task<> serve(Handler& handler);
  /// Takes no request after this one. An idle connection closes now.
  void close_when_idle();

  /// Cancelled when the client leaves.
  [[nodiscard]] loop::Waiter& waiter() noexcept { return waiter_; }
  [[nodiscard]] Reader& request() noexcept { return reader_; }
  /// Reads the rest of the request, after which earlier views of the head are stale.
  loop::Task<Expected<std::string_view, BadRequest>> read_body();
  /// For a body that is read in steps: waits until more of it has come, and takes no memory meanwhile.
  loop::Task<Expected<void, BadRequest>> await_body();
  /// Makes room for `wanted` bytes and reads what has come, which may be nothing. Earlier views become stale.
  loop::Task<Expected<void, BadRequest>> read_ready(std::size_t wanted);
  /// Reads the next bytes of a body that has a length straight into `room`, which is no larger than what is left.
  /// The caller scrubs all of `room`, even after a failure. Views of the head stay good.
  loop::Task<Expected<void, BadRequest>> read_body_into(std::span<char> room, Instant deadline = Instant::max());
  /// Sends a 100 with one field, before the reply. The value holds no line break.
  loop::Task<loop::Io> send_interim(std::string_view name, std::string_view value);
  /// For asking the kernel about the connection, such as for its addresses.
  [[nodiscard]] int descriptor() const noexcept { return socket_.descriptor(); }

  void add_field(std::string_view name, std::string_view value) override;
  void begin(int status, std::optional<std::uint64_t> length) override;
  loop::Task<loop::Io> write(std::string_view bytes, bool last) override;
  [[nodiscard]] Duration stalled() const noexcept override { return socket_.stalled(); }

 private:
  [[nodiscard]] BadRequest describe(Fault fault) const;
  loop::Task<> invite_body();
  loop::Task<> linger();

  ClientLimits limits_;
  loop::Waiter waiter_;
  loop::Socket socket_;
  Reader reader_;
  Buffer head_;
  std::size_t fields_size_ = 0;  // The status line is written after the fields, and sent before them.
  bool between_requests_ = true;
  bool keep_alive_ = true;
  bool chunked_ = false;
  bool wants_body_ = true;
  bool replied_ = false;
  bool body_was_awaited_ = false;
};

}  // namespace linegate::http
