#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "common/base/expected.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace linegate::loop {

struct FreeTlsSession {
  void operator()(ssl_st* session) const noexcept;
};
using TlsSession = std::unique_ptr<ssl_st, FreeTlsSession>;

/// Settings for one end of TLS 1.2 or later. Copies share them, and any thread may use one.
class Tls {
 public:
  /// Both files are PEM; the certificate file may hold a chain.
  [[nodiscard]] static Expected<Tls> for_server(const std::filesystem::path& certificate,
                                                const std::filesystem::path& key);
  /// With a key that is made now and kept only in memory. Whoever connects must be given `certificate()` to trust.
  [[nodiscard]] static Tls self_signed();
  /// Trusts the PEM file `authorities`, or OpenSSL's default store when that is empty.
  [[nodiscard]] static Expected<Tls> for_client(const std::filesystem::path& authorities);

  /// A server's own, as PEM.
  [[nodiscard]] std::string certificate() const;

  [[nodiscard]] TlsSession accept() const;
  /// The handshake fails unless the certificate is for `host`.
  [[nodiscard]] TlsSession connect(const std::string& host) const;

 private:
  explicit Tls(ssl_ctx_st* context);
  std::shared_ptr<ssl_ctx_st> context_;
};

/// Why this thread's last TLS call failed.
[[nodiscard]] std::string tls_error();

}  // namespace linegate::loop
