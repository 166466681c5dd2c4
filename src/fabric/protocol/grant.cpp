#include "fabric/protocol/grant.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace linegate::protocol {
namespace {

constexpr int dscp_max = 63;

/// Whether it can stand in a request's head as it is.
bool is_word(std::string_view text) noexcept {
  return !text.empty() && std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; });
}

}  // namespace

// Only what the node announced has anything to escape.
std::string Grant::json() const {
  std::string out = fmt::format(R"({{"object":"flow","id":"{}","url":"{}","ticket":"{}","dscp":{},"switched":{})", id,
                                url, ticket, dscp, switched);
  if (!certificate.empty()) out.append(R"(,"certificate":)").append(nlohmann::json(certificate).dump());
  if (!rdma.empty()) out.append(R"(,"rdma":)").append(nlohmann::json(rdma).dump());
  return out += '}';
}

Expected<Grant> Grant::parse(std::string_view json) {
  try {
    const auto root = nlohmann::json::parse(json);
    Grant grant{.id = root.at("id"),
                .url = root.at("url"),
                .ticket = root.at("ticket"),
                .certificate = root.value("certificate", ""),
                .dscp = static_cast<std::uint8_t>(root.value("dscp", 0) & dscp_max),
                .switched = root.value("switched", false),
                .rdma = root.value("rdma", "")};
    const bool is_reachable = grant.url.starts_with(grant.certificate.empty() ? "http://" : "https://");
    if (is_word(grant.id) && is_word(grant.url) && is_word(grant.ticket) && is_reachable) return grant;
    return failure("the gate's grant has an id, a URL or a ticket that cannot be used");
  } catch (const nlohmann::json::exception& error) {
    return failure("the gate's grant cannot be read: {}", error.what());
  }
}

}  // namespace linegate::protocol
