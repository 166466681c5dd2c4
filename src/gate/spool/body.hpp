#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "common/http/exchange.hpp"
#include "gate/spool/spool.hpp"

namespace linegate::spool {

/// A request's body, in memory or in the spool. It keeps its address throughout, so views of it never dangle:
/// while it is parked they read as zeros.
class Body {
 public:
  /// A smaller body takes about as much memory as its connection does. It is not counted, and never leaves memory.
  static constexpr std::size_t counted_bytes_min = 8 << 10;

  /// The spool's trouble, or else the client's fault.
  struct Unread {
    std::optional<Trouble> trouble;
    http::BadRequest bad;
  };

  /// Reads the rest of the request. What the intake's budget has no room for goes to the spool as it arrives.
  /// Afterwards the body is in memory, and earlier views of the head are stale.
  loop::Task<Expected<void, Unread>> receive(Owner owner, http::Exchange& exchange);
  /// `claim` covers it, if anything does.
  void adopt(Buffer bytes, std::size_t from, Claim claim) noexcept;

  [[nodiscard]] std::string_view view() const noexcept { return bytes_.view().substr(from_); }
  [[nodiscard]] bool is_counted() const noexcept { return view().size() >= counted_bytes_min; }
  [[nodiscard]] bool is_parked() const noexcept { return parked_; }
  /// Finds it room to stay in memory if there is any. If so, `park` and `recall` have nothing to do.
  [[nodiscard]] bool stays_in(Budget& line, const Settings& settings) noexcept;

  /// Before a wait: goes to the spool, unless it can stay. If this fails, it is still in memory.
  loop::Task<Done> park(Owner owner, Budget& line);
  /// Before its bytes are read again.
  loop::Task<Done> recall(Owner owner, Budget& line);

 private:
  loop::Task<Expected<void, Unread>> receive_into_spool(Owner owner, http::Exchange& exchange);
  loop::Task<Done> store(Owner owner, std::span<char> bytes);
  loop::Task<Done> fetch(Owner owner, Budget& budget);
  void leave_memory() noexcept;

  Claim claim_;
  Buffer bytes_;
  std::size_t from_ = 0;  // The request's head may lie before it.
  std::unique_ptr<Entry> entry_;
  bool parked_ = false;
};

}  // namespace linegate::spool
