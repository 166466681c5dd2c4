#include "client/direct.hpp"

#include <charconv>

#include "fabric/protocol/grant.hpp"
#include "fabric/protocol/stamp.hpp"

namespace linegate::client {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t grant_bytes_max = 1 << 20;
constexpr int granted = 201, not_offered = 409;

/// Whether the ordinary path would refuse the body for the same reason, so that sending it would be wasted.
bool is_final(int status) noexcept { return status == 402 || status == 403 || status == 429 || status == 503; }

Duration retry_after(const Reply& reply) noexcept {
  const std::string_view text = reply.field("Retry-After");
  std::uint16_t seconds = 0;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return std::chrono::seconds{seconds};
}

}  // namespace

std::optional<Expected<Reply>> Direct::send(const Link::Call& call, std::string_view stamp, const OnBytes& on_bytes) {
  if (Clock::now() < rests_until_.load()) return {};
  std::string answer;
  const auto keep = [&](const Reply&, std::string_view bytes) {
    return answer.append(bytes).size() <= grant_bytes_max;
  };
  const std::string asked = fmt::format("{}{}", protocol::flows_path, call.path);
  auto admitted = link_.call({asked, "", {fmt::format("{}: {}", protocol::stamp_field, stamp)}, call.patience}, keep);
  if (admitted && is_final(admitted->status)) on_bytes(*admitted, answer);
  if (!admitted || is_final(admitted->status)) return admitted;
  if (admitted->status == not_offered) {
    rests_until_ = Clock::now() + retry_after(*admitted);
    return {};
  }
  const auto grant = protocol::Grant::parse(answer);
  if (admitted->status != granted || !grant) {
    // An unknown model is also a 404, but only a gate with no such path calls it this.
    if (admitted->status == granted || answer.find(R"("not_found")") != answer.npos) rests_until_ = Clock::now() + rest;
    return {};
  }

  bool began = false;
  const auto pass_on = [&](const Reply& head, std::string_view bytes) {
    if (!head.field(protocol::resend_field).empty()) return true;
    began = true;
    return on_bytes(head, bytes);
  };
  const Instant sent = Clock::now();
  auto reply = link_.call(
      rdma_.adapt({call.path, call.body, {"Content-Type: application/json"}, call.patience, &*grant}), pass_on);
  // A node that has used up the caller's patience may still be working.
  if (reply ? reply->field(protocol::resend_field).empty() : began || Clock::now() - sent >= call.patience)
    return reply;
  if (!reply) rests_until_ = Clock::now() + rest;
  // Otherwise the request would wait behind its own hold and slot.
  const std::string flow = fmt::format("{}/{}", protocol::flows_path, grant->id);
  static_cast<void>(link_.call({.path = flow, .deletes = true}, keep));
  return {};
}

}  // namespace linegate::client
