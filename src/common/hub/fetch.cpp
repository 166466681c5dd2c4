#include "common/hub/fetch.hpp"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>

#include "common/hub/cache.hpp"

namespace linegate::hub {
namespace {

constexpr long connect_seconds_max = 30;
constexpr long stalled_seconds_max = 300;
constexpr long redirects_max = 10;
constexpr curl_off_t quiet_bytes_max = 2'000'000;

const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

/// Whether a name can stand as it is in an address, and as a path that stays inside the cache.
bool is_plain(std::string_view name) {
  const auto framed = fmt::format("/{}/", name);
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) || std::string_view{"-_./+"}.find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(name, allowed) && framed.find("//") == std::string::npos &&
         framed.find("/.") == std::string::npos;
}

/// One line that is redrawn on a terminal; a line for each quarter in a log.
struct Progress {
  std::string name;
  bool terminal = isatty(STDERR_FILENO) != 0;
  curl_off_t next_percent = 0;

  static int show(void* self, curl_off_t total, curl_off_t now, curl_off_t, curl_off_t) {
    auto& [name, terminal, next_percent] = *static_cast<Progress*>(self);
    if (total <= quiet_bytes_max || now * 100 / total < next_percent) return 0;
    const curl_off_t percent = now * 100 / total;
    const curl_off_t step = terminal ? 1 : 25;
    next_percent = (percent / step + 1) * step;
    fmt::print(stderr, "Downloading {} ({} MB): {}%{}", name, total / 1'000'000, percent,
               terminal && percent < 100 ? '\r' : '\n');
    return 0;
  }
};

Expected<void> download(const std::string& url, Progress progress, std::FILE* out, long& status) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
  CURL* curl = handle.get();
  std::array<char, CURL_ERROR_SIZE> error{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "linegate");
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, out);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, redirects_max);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds_max);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stalled_seconds_max);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Progress::show);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &progress);
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const char* bundle = variable(name)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  }
  // libcurl keeps the token from any other host that it is redirected to.
  if (const char* token = variable("HF_TOKEN")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
  }
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (result == CURLE_OK) return {};
  return failure("{}: cannot be downloaded: {}", url, error[0] ? error.data() : curl_easy_strerror(result));
}

}  // namespace

std::filesystem::path cached_path(std::string_view repository, std::string_view file) {
  return cache_folder() / "models" / repository / file;
}

Expected<std::filesystem::path, FetchFailure> fetch(std::string_view repository, std::string_view file) {
  const auto name = fmt::format("{}/{}", repository, file);
  if (!is_plain(name) || std::ranges::count(repository, '/') != 1) {
    return unexpected(FetchFailure{
        true, fmt::format("\"{}\" is not the name of a file in a Hugging Face repository; write owner/name", name)});
  }
  const char* mirror = variable("HF_ENDPOINT");
  std::string_view endpoint = mirror ? mirror : "https://huggingface.co";
  if (endpoint.ends_with('/')) endpoint.remove_suffix(1);

  const auto url = fmt::format("{}/{}/resolve/main/{}", endpoint, repository, file);
  auto path = cached_path(repository, file);
  long status = 0;
  const auto made = make_once(path, [&](std::FILE* out) { return download(url, {name}, out, status); });
  if (made) return path;
  // The hub answers 401 for a repository that does not exist, so as not to reveal private ones.
  const bool absent = status == 401 || status == 403 || status == 404;
  return unexpected(FetchFailure{
      absent, made.error() + (absent ? "; check the name, and set HF_TOKEN for a private or gated model" : "")});
}

}  // namespace linegate::hub
