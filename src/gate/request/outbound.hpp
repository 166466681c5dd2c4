#pragma once

#include <memory>

#include "gate/request/phases.hpp"

namespace linegate::request {

/// Whether the backend speaks the request's API, or one that it can be translated to.
[[nodiscard]] bool understands(const Backend& backend, const Request& request) noexcept;
/// Whether its backend gets it untranslated.
[[nodiscard]] bool is_sent_as_it_is(const Request& request) noexcept;
/// Refuses a request that its own backend does not understand.
[[nodiscard]] Passed check_api(const Request& request);

/// Whether the request counts tokens and its backend cannot, so that `estimate_tokens` must answer it.
[[nodiscard]] bool needs_estimate(const Request& request) noexcept;
loop::Task<> estimate_tokens(Request& request);

/// The request as its backend is to get it in one attempt: as it came, or translated.
class Outbound final : public http::Lender {
 public:
  /// The reply goes to `client`.
  Outbound(Request& request, http::Sink& client) noexcept;
  ~Outbound() override;

  /// The body must be in memory.
  [[nodiscard]] Passed prepare();

  [[nodiscard]] const dialect::RequestFacts& facts() const noexcept;
  [[nodiscard]] relay::Head head() const noexcept;
  [[nodiscard]] http::Sink& sink() noexcept;
  /// Null unless the body has to leave memory once it is sent.
  [[nodiscard]] http::Lender* lender() noexcept;

  /// Call when the attempt has run, before its reply is delivered. True when the reply only shows that the backend
  /// lacks this API, so that the attempt should be dropped and made again, translated.
  [[nodiscard]] bool should_be_translated(const relay::Attempt& attempt) noexcept;

  loop::Task<> put_away() override;
  loop::Task<bool> bring_back() override;

 private:
  struct Translated;

  Request& request_;
  http::Sink& client_;
  std::unique_ptr<Translated> translated_;
};

}  // namespace linegate::request
