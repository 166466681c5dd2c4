#pragma once

#include "common/http/sink.hpp"
#include "fabric/relay/attempt.hpp"

namespace linegate::request {

struct Request;

/// Passes a reply on to its sink, notes its course in the request's trail, and lets one listener hear it on the way.
class Tap final : public http::Sink {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// Before the sink gets them.
    virtual void hear(std::string_view bytes, bool last) = 0;
    /// A backend has answered in full, and the last bytes are still to come.
    virtual void hear_end(const relay::Attempt& attempt) = 0;
  };

  Tap(Request& request, http::Sink& sink) noexcept : request_(request), sink_(sink) {}

  void add_field(std::string_view name, std::string_view value) override { sink_.add_field(name, value); }
  void begin(int status, std::optional<std::uint64_t> length) override;
  loop::Task<loop::Io> write(std::string_view bytes, bool last) override;
  [[nodiscard]] Duration stalled() const noexcept override { return sink_.stalled(); }

  Listener* listener = nullptr;

 private:
  Request& request_;
  http::Sink& sink_;
};

}  // namespace linegate::request
