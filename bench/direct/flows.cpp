// Runs whole flows with a small body, and prints how many were served and how many failed:
// bench_direct_flows GATE_PORT NODE_PORT KEY CONNECTIONS SECONDS

#include <csignal>
#include <string>

#include "common/http/client.hpp"
#include "fabric/protocol/grant.hpp"

namespace {

using namespace linegate;

constexpr std::string_view body = R"({"model":"main","max_tokens":100,"messages":[{"role":"user","content":"hello"}]})";

http::Origin origin_at(const std::string& port) {
  return {.url = {.address = {"127.0.0.1", static_cast<std::uint16_t>(std::stoi(port))}}, .pool_key = port};
}

struct Load {
  http::Origin gate;
  http::Origin node;
  std::string stamped;
  Instant end;
  loop::Loop loop;
  http::Client client{loop};
  std::size_t running = 1;
  std::size_t served = 0;
  std::size_t failed = 0;

  /// The body of a successful reply, or empty.
  loop::Task<std::string> call(loop::Waiter& waiter, const http::Origin& origin, std::string_view request) {
    auto called = co_await client.call(waiter, origin, {&request, 1}, {.first_byte = 60s});
    if (!called) co_return "";
    auto& response = (*called)->response;
    while (!response.done()) {
      if (co_await (*called)->read(loop.now() + 60s) != loop::Io::ok) co_return "";
    }
    std::string reply{response.status() < 300 ? http::text_of(response.body()) : ""};
    client.recycle(origin, std::move(*called));
    co_return reply;
  }

  loop::Detached connection() {
    ++running;
    loop::Waiter waiter{loop};
    co_await waiter.sleep_until(loop.now() + 1ms);
    do {
      const auto grant = protocol::Grant::parse(co_await call(waiter, gate, stamped));
      const std::string request = fmt::format(
          "POST /v1/chat/completions HTTP/1.1\r\nHost: node\r\nLinegate-Ticket: {}\r\nContent-Length: {}\r\n\r\n{}",
          grant ? grant->ticket : "", body.size(), body);
      const std::string reply = co_await call(waiter, node, request);
      ++(reply.empty() ? failed : served);
    } while (loop.now() < end);
    if (--running == 1) loop.stop();
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  std::signal(SIGPIPE, SIG_IGN);
  Load load{origin_at(argv[1]), origin_at(argv[2]),
            fmt::format("POST /v1/flows/chat/completions HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {}\r\n"
                        "Linegate-Stamp: modality=text, bytes={}, model=\"main\", output=100\r\n\r\n",
                        argv[3], body.size()),
            std::chrono::steady_clock::now() + std::chrono::duration_cast<Duration>(std::stod(argv[5]) * 1s)};
  for (int i = 0; i < std::stoi(argv[4]); ++i) load.connection();
  load.loop.run();
  fmt::print("{} {}\n", load.served, load.failed);
}
