#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/seal/signature.hpp"
#include "guard/record/mcap.hpp"

namespace linegate::record {

inline constexpr std::size_t record_bytes_max = 2UL << 30;

/// A folder of sealed records: each is signed, chained to the one before, written once, and has a receipt.
/// Several processes may share one.
class Vault {
 public:
  /// Creates the folder, and leaves the public key in it. With no `key_file`, the folder has a key of its own,
  /// which is kept among the user's state files, so that a copy of the folder cannot sign.
  [[nodiscard]] static Expected<Vault> open(const std::filesystem::path& folder, const std::filesystem::path& key_file);

  /// Seals what `fill` writes as the next record. `kind` goes into its name.
  [[nodiscard]] Expected<std::filesystem::path> add(std::string_view kind,
                                                    const std::function<void(mcap::Writer&)>& fill) const;
  /// Signs a statement that is not about a record, as KIND-TIME.receipt.json.
  [[nodiscard]] Expected<std::filesystem::path> add_receipt(std::string_view kind, const mcap::Fields& fields) const;

 private:
  Vault(std::filesystem::path folder, seal::SigningKey key) : folder_(std::move(folder)), key_(std::move(key)) {}
  std::filesystem::path folder_;
  seal::SigningKey key_;
};

/// `key_file`, or if that is empty, the public key that was left in `folder`.
[[nodiscard]] Expected<seal::PublicKey> trusted_key(const std::filesystem::path& folder,
                                                    const std::filesystem::path& key_file);

struct Seal {
  std::uint64_t sequence = 0;  // From 1.
  std::string previous;        // The SHA-256 of the whole record before.
  std::string signer;
};

/// Checks that no byte of a record has changed. Only with a key does that hold against someone who means to hide it.
[[nodiscard]] Expected<Seal> check_record(std::string_view file, const seal::PublicKey* key);
/// The fields of a receipt whose signature holds.
[[nodiscard]] Expected<mcap::Fields> check_receipt(std::string_view receipt, const seal::PublicKey& key);

/// A folder's .mcap files, by name.
[[nodiscard]] std::vector<std::filesystem::path> records_in(const std::filesystem::path& folder);
/// Whether a vault writes here, as opposed to a place that records were copied to.
[[nodiscard]] bool is_vault(const std::filesystem::path& folder);
/// Checks that a folder has every record from the first to the latest, whole and in order, and returns how many.
[[nodiscard]] Expected<std::size_t> check_chain(const std::filesystem::path& folder, const seal::PublicKey& key);
/// Checks that a record in a vault is in its place: under its own number, and after the one that it names.
[[nodiscard]] Expected<void> check_link(const std::filesystem::path& record, const Seal& seal);

}  // namespace linegate::record
