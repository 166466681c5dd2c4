#include "guard/triage/adviser.hpp"

#include <algorithm>

#include "common/http/events.hpp"

namespace linegate::triage {
namespace {

using loop::Io;

constexpr std::size_t reply_bytes_max = 4 << 20;

Instant clock_now() { return std::chrono::steady_clock::now(); }

std::string head_of(const Config& config, std::size_t body_bytes) {
  const http::Url& url = config.origin->url;
  std::string head = fmt::format(
      "POST {}/chat/completions{}{} HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n",
      url.path, url.query.empty() ? "" : "?", url.query, url.authority, body_bytes);
  if (!config.key.empty()) head += fmt::format("Authorization: Bearer {}\r\n", config.key);
  if (config.stamp) head += fmt::format("Linegate-Stamp: modality=text, bytes={}\r\n", body_bytes);
  return head + "\r\n";
}

Expected<Advice> advice_in(std::string_view body, bool streamed) {
  std::string content;
  Expected<void> read = streamed ? Expected<void>{} : append_content(body, content);
  for (http::EventSplitter splitter; streamed && read;) {
    const std::size_t size = splitter.next(body);
    if (size == 0) break;
    Buffer joined;
    const std::string_view data = http::data_of(body.substr(0, size), joined);
    if (!data.empty() && data != "[DONE]") read = append_content(data, content);
    body.remove_prefix(size);
  }
  return read.and_then([&] { return parse_advice(content); });
}

}  // namespace

Config read_config(const files::Setting& triage) {
  triage.allow({"url", "key", "model", "ca", "stamp", "extra", "timeout", "hold", "summary"});
  Config config;
  for (auto [name, time] :
       {std::pair{"timeout", &config.timeout}, {"hold", &config.hold}, {"summary", &config.summary}}) {
    if (triage[name]) *time = triage[name].duration();
    if (*time > 24h) triage[name].fail(triage[name].name() + " may be at most 24h");
  }
  if (!triage["url"]) return config;
  const Expected<http::Url> url = http::Url::parse(triage["url"].text());
  if (!url) triage["url"].fail(url.error());
  config.origin = http::Origin{.url = *url, .pool_key = "triage"};
  if (url->secure) {
    const Expected<loop::Tls> tls = loop::Tls::for_client(triage["ca"] ? triage["ca"].path() : "");
    if (!tls) triage["ca"].fail(tls.error());
    config.origin->tls = *tls;
  }
  config.model = triage["model"].text();
  if (triage["key"]) config.key = triage["key"].text();
  if (std::ranges::any_of(config.key, [](unsigned char c) { return c <= ' '; })) {
    triage["key"].fail("triage.key holds a space or a line break");
  }
  config.stamp = triage["stamp"] && triage["stamp"].flag();
  if (triage["extra"]) config.extra = triage["extra"].text();
  if (!is_json_object(config.extra)) {
    triage["extra"].fail(R"(triage.extra must be a quoted JSON object, such as '{"max_tokens": 4096}')");
  }
  return config;
}

Adviser::Adviser(loop::Loop& loop, const Config& config, OnAdvice on_advice)
    : config_(config), on_advice_(std::move(on_advice)), client_(loop), waiter_(loop), worker_(work()) {}

Adviser::~Adviser() { waiter_.cancel(Io::stopped); }

void Adviser::apply(const Expected<Advice>& advice) {
  if (advice) damper_.add(advice->damping, clock_now() + config_.hold);
  on_advice_(advice);
}

void Adviser::consider(const Situation& situation) {
  apply(local_advice(situation));
  if (!config_.origin || std::ranges::count(waiting_, situation) > 0) return;
  if (waiting_.size() == waiting_max) waiting_.pop_front();
  waiting_.push_back(situation);
  if (idle_) waiter_.wake();
}

loop::Task<> Adviser::work() {
  while (waiter_.cancelled() == Io::ok) {
    idle_ = waiting_.empty();
    if (idle_) {
      if (co_await waiter_.wait(Instant::max()) != Io::ok) break;
      continue;
    }
    Situation situation = std::move(waiting_.front());
    waiting_.pop_front();
    const Expected<Advice> advice = co_await ask(std::move(situation));
    if (waiter_.cancelled() == Io::ok) apply(advice);
  }
}

loop::Task<Expected<Advice>> Adviser::ask(Situation situation) {
  const std::string body = request_body(situation, config_.model, config_.extra);
  const std::string head = head_of(config_, body.size());
  const std::array<std::string_view, 2> request{head, body};
  const http::CallLimits limits{.connect = config_.timeout, .first_byte = config_.timeout, .idle = config_.timeout};
  const Instant began = clock_now();
  auto connection = co_await client_.call(waiter_, *config_.origin, request, limits);
  if (!connection) co_return failure("{}", connection.error().why);

  http::Reader& response = (*connection)->response;
  if (response.status() != 200) co_return failure("the endpoint answered {}", response.status());
  while (!response.done()) {
    if (response.body().size() > reply_bytes_max) co_return failure("the reply is too long");
    const Io io = co_await (*connection)->read(began + config_.timeout);
    if (io != Io::ok) co_return failure("{}", io == Io::timed_out ? "the model took too long" : "the reply was cut");
  }
  const Duration latency = clock_now() - began;
  Expected<Advice> advice =
      advice_in(http::text_of(response.body()), response.field("Content-Type").starts_with("text/event-stream"));
  if (advice) {
    const std::string_view line = response.field("Linegate-Line");
    if (line == "A" || line == "B" || line == "C") advice->line = line;
    advice->latency = latency;
  }
  client_.recycle(*config_.origin, std::move(*connection));
  co_return advice;
}

}  // namespace linegate::triage
