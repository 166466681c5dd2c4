#include "gate/request/salt.hpp"

#include <fstream>

#include "common/files/file.hpp"

namespace linegate::request {

Expected<Salts> Salts::open(const store::Place& place) {
  namespace fs = std::filesystem;
  const fs::path file = place.folder / "cache_salt.v1";
  if (const auto shared = place.share_secret(file, seal::random_key); !shared) return unexpected(shared.error());
  std::string secret = files::read_file(file, 1024).value_or("");
  // Losing it costs no more than cold caches, so one that a crash left empty is simply made again.
  if (secret.empty()) {
    secret = seal::random_key();
    std::ofstream out{file};
    std::error_code error;
    fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write, error);
    if (error || !(out << secret << std::flush)) return failure("{} cannot be written", file.string());
  }
  Salts salts;
  salts.secret_ = seal::sha256(secret);
  return salts;
}

std::array<char, 66> Salts::of(store::TenantId tenant) const noexcept {
  std::array<char, 66> text;
  char* out = text.data();
  *out++ = '"';
  for (const std::uint8_t byte : seal::link(secret_, std::as_bytes(std::span{&tenant, 1}))) {
    *out++ = static_cast<char>('a' + byte / 16);
    *out++ = static_cast<char>('a' + byte % 16);
  }
  *out = '"';
  return text;
}

}  // namespace linegate::request
