#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "client/link.hpp"
#include "client/prepare.hpp"

namespace linegate::client {

struct Options {
  /// The gate's base URL, which ends in /v1.
  std::string url;
  std::string key;
  /// The gate's pack-key.pub. With it, a pack from any other signer is refused.
  std::filesystem::path public_key_file;
  /// The authorities to trust for https.
  std::filesystem::path ca_file;
  /// Where the pack is kept between runs, so that the first request has one.
  std::filesystem::path cache_file;
  /// How often the gate is asked for news, while there are requests.
  Duration refresh = 1min;
  /// Whether a fresh template answers here, with no network.
  bool answer_locally = false;
  /// For `send`, with no byte moving.
  Duration timeout = 10min;
  /// A body of this size or more goes straight to a node, if the gate offers that.
  std::size_t direct_bytes = 1 << 20;
};

/// Stamps one agent's requests to one gate. It gets its pack and templates in the background, and until it has them,
/// or while it cannot, it declares what it can without. Any thread may call. After a `fork`, the child opens its own.
class Client {
 public:
  /// Waits for no network.
  [[nodiscard]] static Expected<std::unique_ptr<Client>> open(Options options);
  ~Client();

  /// Asks the gate now, and waits. A failure leaves the pack that was held.
  [[nodiscard]] Expected<void> refresh();
  /// Empty until a pack is held.
  [[nodiscard]] std::string pack_id() const;
  /// Why the last refresh failed, or empty.
  [[nodiscard]] std::string trouble() const;

  enum class Answering : std::uint8_t { as_configured, by_gate };
  /// For a caller with its own HTTP. As `client::prepare`; it never waits for the network.
  [[nodiscard]] Prepared prepare(std::string_view path, std::string_view body,
                                 Answering answering = Answering::as_configured);

  /// Stamps and sends `body`, or answers it locally. It blocks. It sends a body again only if a node did not serve it,
  /// and then through the gate. Any status is a success.
  [[nodiscard]] Expected<Reply> send(std::string_view path, std::string_view body, const OnBytes& on_bytes);

 private:
  struct State;
  explicit Client(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace linegate::client
