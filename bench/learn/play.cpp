// Plays traffic through the gate, and is its scripted model too: bench_learn_play GATE_PORT MODEL_PORT CLOCK TRAFFIC
// TRAFFIC has four fields for each request, each ended by a NUL: seconds since 1970, key, prompt and right answer.
// For each request in order it prints the line, whether a template answered, whether that was right, and microseconds.

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <list>
#include <string>
#include <vector>

#include "common/http/client.hpp"
#include "common/http/server.hpp"
#include "common/loop/network.hpp"
#include "fabric/dialect/json_text.hpp"

namespace {

using namespace linegate;
using Clock = std::chrono::steady_clock;

constexpr int connections = 8;

struct Play final : http::Handler {
  /// Each as a "content" member.
  struct Exchange {
    std::string prompt;
    std::string answer;
  };

  loop::Loop loop;
  http::Client client{loop};
  http::Origin gate;
  std::ifstream traffic;
  std::atomic<std::int64_t>* clock = nullptr;
  std::list<Exchange> under_way;
  std::vector<std::string> results;
  int running = connections;
  bool failed = false;

  loop::Task<> handle(http::Exchange& exchange) override {
    const auto body = co_await exchange.read_body();
    const auto asked =
        std::ranges::find_if(under_way, [&](auto& each) { return body && body->find(each.prompt) != body->npos; });
    if (asked == under_way.end()) co_return void(co_await exchange.reply(404, "application/json", "{}"));
    const std::string reply = fmt::format(
        R"({{"model":"scripted","choices":[{{"index":0,"message":{{"role":"assistant",{}}},"finish_reason":"stop"}}]}})",
        asked->answer);
    co_await exchange.reply(200, "application/json", reply);
  }
  loop::Task<> refuse(http::Exchange&, const http::BadRequest&) override { co_return; }

  loop::Task<std::string> ask(loop::Waiter& waiter, const std::string& key, const Exchange& exchange) {
    const std::string body =
        fmt::format(R"({{"model":"auto","temperature":0,"messages":[{{"role":"user",{}}}]}})", exchange.prompt);
    const std::string head = fmt::format(
        "POST /v1/chat/completions HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n",
        key, body.size());
    std::array<std::string_view, 2> pieces{head, body};
    const auto began = Clock::now();
    auto called = co_await client.call(waiter, gate, pieces, {.first_byte = 60s});
    if (!called || (*called)->response.status() != 200) co_return "";
    auto& response = (*called)->response;
    while (!response.done()) {
      if (co_await (*called)->read(loop.now() + 60s) != loop::Io::ok) co_return "";
    }
    const bool right = http::text_of(response.body()).find(exchange.answer) != std::string_view::npos;
    std::string result = fmt::format("{} {:d} {:d} {}", response.field("Linegate-Line"),
                                     !response.field("Linegate-Template").empty(), right, (Clock::now() - began) / 1us);
    client.recycle(gate, std::move(*called));
    co_return result;
  }

  loop::Detached connection() {
    loop::Waiter waiter{loop};
    for (std::array<std::string, 4> fields; !failed;) {
      for (auto& field : fields) std::getline(traffic, field, '\0');
      if (!traffic) break;
      *clock = std::stoll(fields[0]);
      const std::size_t number = results.size();
      results.emplace_back();
      const auto content = [](const std::string& text) { return "\"content\":" + dialect::quoted(text); };
      const auto exchange = under_way.insert(under_way.end(), {content(fields[2]), content(fields[3])});
      std::string result = co_await ask(waiter, fields[1], *exchange);
      failed |= result.empty();
      results[number] = std::move(result);
      under_way.erase(exchange);
    }
    if (--running == 0) loop.stop();
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  std::signal(SIGPIPE, SIG_IGN);
  const auto loopback = [](const char* port) {
    return loop::Address{"127.0.0.1", static_cast<std::uint16_t>(std::stoi(port))};
  };
  Play play;
  play.gate.url.address = loopback(argv[1]);
  play.traffic.open(argv[4]);
  play.clock = static_cast<std::atomic<std::int64_t>*>(
      mmap(nullptr, sizeof(std::int64_t), PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0));
  http::Server model{play.loop, play};
  const auto listener =
      loop::Listener::open(play.loop, loopback(argv[2]), [&](int descriptor) { model.adopt(descriptor, {}, {}); });
  if (!listener || play.clock == MAP_FAILED) return 1;
  for (int i = 0; i < connections; ++i) play.connection();
  play.loop.run();
  for (const auto& result : play.results) fmt::print("{}\n", result);
  std::fflush(stdout);
  // The gate still has connections to the model, whose coroutines never end.
  std::_Exit(play.failed ? 1 : 0);
}
