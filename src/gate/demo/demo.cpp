#include "gate/demo/demo.hpp"

#include <curl/curl.h>
#include <fmt/ranges.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <mutex>
#include <thread>

#include "common/files/text.hpp"
#include "gate/demo/script.hpp"

namespace linegate::demo {
namespace {

constexpr std::size_t at_once_max = 32;  // When all wait for replies, the rate falls.
constexpr std::size_t bytes_before_hanging_up = 2000;

std::atomic<bool> interrupted = false;

Instant now() noexcept { return std::chrono::steady_clock::now(); }

/// The senders' keys, which work for as long as this lives.
class Cast {
 public:
  explicit Cast(const admin::Client& admin) noexcept : admin_(admin) {}
  Cast(const Cast&) = delete;
  ~Cast() {
    for (std::size_t i = 0; i < ids_.size(); ++i) {
      const std::string tenant{senders[i].tenant};
      auto done = admin_.call("DELETE", {"tenants", tenant, "agents", std::string{senders[i].agent}, "keys", ids_[i]});
      // A limit that stayed would oblige the operator to give every later backend a price.
      if (done) done = admin_.call("PATCH", {"tenants", tenant}, {}, {{{"/credit", "unlimited"}}});
      if (!done) fmt::print(stderr, "A key of {} may still work: {}\n", tenant, done.error());
    }
  }

  Expected<void> add(const Sender& sender) {
    const std::string tenant{sender.tenant};
    admin::Fields settings{{{"/name", tenant}, {"/learning", sender.learns ? "private" : "off"}}};
    if (sender.requests_a_minute > 0) {
      settings.texts["/limits/requests_per_minute"] = std::to_string(sender.requests_a_minute);
    }
    if (!admin_.call("GET", {"tenants", tenant})) {
      if (const auto added = admin_.call("POST", {"tenants"}, {}, settings); !added) return unexpected(added.error());
    }
    // Refused unless every backend has a price; the plan's rate and duration bound the cost either way.
    static_cast<void>(admin_.call("PATCH", {"tenants", tenant}, {}, {{{"/credit", "1.00"}}}));
    const auto made = admin_.call("POST", {"tenants", tenant, "agents", std::string{sender.agent}, "keys"});
    const auto key = made.and_then([](const auto& json) { return admin::show(json, "key"); });
    if (!key) return unexpected(key.error());
    keys_.emplace_back(files::trim(*key));
    ids_.emplace_back(files::trim(admin::show(*made, "id").value_or("")));
    return {};
  }

  [[nodiscard]] const std::string& key(Who who) const noexcept { return keys_[who]; }

 private:
  const admin::Client& admin_;
  std::vector<std::string> keys_;
  std::vector<std::string> ids_;
};

/// One connection to the gate.
class Caller {
 public:
  Caller(const Plan& plan, const Cast& cast)
      : url_(plan.gate_url.substr(0, plan.gate_url.find_last_not_of('/') + 1)), cast_(cast) {
    url_ += url_.ends_with("/v1") ? "/chat/completions" : "/v1/chat/completions";
  }

  /// A few words for how it ended. It fails if what answers is not the gate that made the keys.
  Expected<std::string> send(const Call& call) {
    const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{
        curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all};
    curl_slist_append(headers.get(), ("Authorization: Bearer " + cast_.key(call.who)).c_str());
    if (!call.stamp.empty()) curl_slist_append(headers.get(), ("Linegate-Stamp: " + call.stamp).c_str());
    std::size_t patience = call.hangs_up ? bytes_before_hanging_up : SIZE_MAX;

    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl_.get(), option, value); };
    set(CURLOPT_URL, url_.c_str());
    set(CURLOPT_NOPROXY, admin::Client::never_proxied);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT, 60L);
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_POSTFIELDS, call.body.c_str());
    set(CURLOPT_WRITEDATA, &patience);
    set(
        CURLOPT_WRITEFUNCTION, +[](char*, std::size_t, std::size_t bytes, void* left) {
          auto& wanted = *static_cast<std::size_t*>(left);
          wanted -= std::min(wanted, bytes);
          return wanted > 0 ? bytes : 0;
        });
    set(CURLOPT_NOPROGRESS, 0L);
    set(
        CURLOPT_XFERINFOFUNCTION,
        +[](void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) -> int { return interrupted; });
    const CURLcode code = curl_easy_perform(curl_.get());
    if (patience == 0 || code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_OPERATION_TIMEDOUT) return "hung up";
    if (code != CURLE_OK) return failure("cannot reach the gate at {}: {}", url_, curl_easy_strerror(code));

    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (status == 401 || field("X-Request-Id").empty()) {
      return failure("{} is not the gate of that admin listener; give its address with --gate-url", url_);
    }
    return status == 200 ? fmt::format("on Line {}", field("Linegate-Line")) : fmt::format("got {}", status);
  }

 private:
  [[nodiscard]] std::string_view field(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
  }

  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::string url_;
  const Cast& cast_;
};

/// Hands out the calls, each at its time, and keeps the score. Any thread may call.
class Stage {
 public:
  explicit Stage(const Plan& plan) : rate_(plan.rate), end_(began_ + plan.duration) {}

  void play(Caller& caller) {
    while (const auto call = next()) note(caller.send(*call));
  }

  void note(const Expected<std::string>& ending) {
    const std::scoped_lock lock{mutex_};
    if (ending) return void(++endings_[*ending]);
    failure_ = ending.error();
    interrupted = true;
  }

  [[nodiscard]] Expected<std::string> summary() const {
    if (!failure_.empty()) return unexpected(failure_);
    std::vector<std::string> parts;
    parts.reserve(endings_.size());
    for (const auto& [ending, count] : endings_) parts.push_back(fmt::format("{} {}", count, ending));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

 private:
  std::optional<Call> next() {
    std::unique_lock lock{mutex_};
    const double phase = seconds_of(due_ - began_);
    const double swell = 1 + 0.3 * std::sin(phase / 14) + 0.15 * std::sin(phase / 5);
    const std::chrono::duration<double> gap{std::gamma_distribution{8.0, 1 / (8 * rate_ * swell)}(random_)};
    const Instant due = due_ = std::max(due_ + std::chrono::duration_cast<Duration>(gap), now());
    Call call = draw_call(random_);
    lock.unlock();
    while (!interrupted && due < end_ && now() < due) std::this_thread::sleep_until(std::min(due, now() + 200ms));
    return interrupted || due >= end_ ? std::nullopt : std::optional{std::move(call)};
  }

  double rate_;
  Instant began_ = now();
  Instant end_;
  std::mutex mutex_;
  Instant due_ = began_;
  std::mt19937 random_{std::random_device{}()};
  std::map<std::string, std::size_t> endings_;
  std::string failure_;
};

}  // namespace

Expected<void> run(const Plan& plan) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { interrupted = true; });
  std::signal(SIGPIPE, SIG_IGN);
  Cast cast{plan.admin};
  for (const Sender& sender : senders) {
    if (auto added = cast.add(sender); !added) return added;
  }
  Stage stage{plan};
  const auto first = Caller{plan, cast}.send(lying_call());
  if (!first) return unexpected(first.error());
  stage.note(first);
  fmt::print("Sending about {} requests a second to {}, as the tenants demo-*. Ctrl-C stops it.\nDashboard: {}\n",
             plan.rate, plan.gate_url, plan.admin.url);
  std::fflush(stdout);
  {
    std::array<std::jthread, at_once_max> threads;
    for (auto& thread : threads) {
      thread = std::jthread{[&] {
        Caller caller{plan, cast};
        stage.play(caller);
      }};
    }
  }
  return stage.summary().map([](const std::string& text) { fmt::print("Requests: {}.\n", text); });
}

}  // namespace linegate::demo
