#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "common/base/expected.hpp"

namespace linegate::hub {

struct FetchFailure {
  /// The name is wrong, or the hub has no such file for this user. Otherwise another try may work.
  bool absent = false;
  std::string message;
};

/// Where `fetch` keeps a file.
[[nodiscard]] std::filesystem::path cached_path(std::string_view repository, std::string_view file);

/// A file of a Hugging Face repository ("owner/name"), downloaded unless the cache has it. Progress goes to
/// standard error. It honours HF_ENDPOINT, HF_TOKEN, CURL_CA_BUNDLE, SSL_CERT_FILE and the proxy variables.
[[nodiscard]] Expected<std::filesystem::path, FetchFailure> fetch(std::string_view repository, std::string_view file);

}  // namespace linegate::hub
