#include "common/loop/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

namespace linegate::loop {

void FreeTlsSession::operator()(SSL* session) const noexcept { SSL_free(session); }

std::string tls_error() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  return reason ? reason : "the connection closed";
}

Tls::Tls(SSL_CTX* context) : context_(context, SSL_CTX_free) {
  if (!context) throw std::bad_alloc{};
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_CLEANSE_PLAINTEXT | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // One system call for a record, in place of one for its header and one for its body.
  SSL_CTX_set_read_ahead(context, 1);
}

Expected<Tls> Tls::for_server(const std::filesystem::path& certificate, const std::filesystem::path& key) {
  Tls tls{SSL_CTX_new(TLS_server_method())};
  if (SSL_CTX_use_certificate_chain_file(tls.context_.get(), certificate.c_str()) != 1) {
    return failure("{} cannot be read as a PEM certificate: {}", certificate.string(), tls_error());
  }
  if (SSL_CTX_use_PrivateKey_file(tls.context_.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.context_.get()) != 1) {
    return failure("{} is not the PEM key of that certificate: {}", key.string(), tls_error());
  }
  return tls;
}

Expected<Tls> Tls::for_client(const std::filesystem::path& authorities) {
  Tls tls{SSL_CTX_new(TLS_client_method())};
  SSL_CTX_set_verify(tls.context_.get(), SSL_VERIFY_PEER, nullptr);
  const int loaded = authorities.empty() ? SSL_CTX_set_default_verify_paths(tls.context_.get())
                                         : SSL_CTX_load_verify_file(tls.context_.get(), authorities.c_str());
  if (loaded != 1) return failure("{} cannot be read as PEM certificates: {}", authorities.string(), tls_error());
  return tls;
}

TlsSession Tls::accept() const {
  TlsSession session{SSL_new(context_.get())};
  if (!session) throw std::bad_alloc{};
  SSL_set_accept_state(session.get());
  return session;
}

TlsSession Tls::connect(const std::string& host) const {
  TlsSession session = accept();
  SSL_set_connect_state(session.get());
  // An address is checked as an address, and may not be sent as a server name.
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), host.c_str()) != 1) {
    SSL_set1_host(session.get(), host.c_str());
    SSL_set_tlsext_host_name(session.get(), host.c_str());
  }
  return session;
}

}  // namespace linegate::loop
