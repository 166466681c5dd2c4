// A model server that costs next to nothing: bench_gate_engine PORT
// A stream has 100 events, 10 ms apart, or 1 s apart when the prompt holds "[slowly]".

#include <csignal>
#include <string>

#include "common/http/server.hpp"
#include "common/loop/network.hpp"

namespace {

using namespace linegate;

const std::string start = R"({"id":"chatcmpl-1","created":1700000000,"model":"real","object":"chat.completion)";
const std::string usage = R"("usage":{"prompt_tokens":200,"completion_tokens":100,"total_tokens":300}})";
const std::string whole = start + R"(","choices":[{"index":0,"message":{"role":"assistant","content":")" +
                          std::string(400, 'a') + R"("},"finish_reason":"stop"}],)" + usage;
const std::string chunk = "data: " + start + R"(.chunk","choices":)";
const std::string token = chunk + R"([{"index":0,"delta":{"content":" word"},"finish_reason":null}]})" + "\n\n";
const std::string ending = chunk + R"([{"index":0,"delta":{},"finish_reason":"stop"}]})" + "\n\n" + chunk + "[]," +
                           usage + "\n\ndata: [DONE]\n\n";
const std::string about = R"({"object":"list","data":[{"id":"real","object":"model","owned_by":"vllm"}]})";

struct Engine final : http::Handler {
  loop::Task<> handle(http::Exchange& exchange) override {
    const auto body = co_await exchange.read_body();
    if (!body) co_return;
    // Only small requests stream, so large ones need no search.
    const std::string_view text = body->size() < 4096 ? *body : "";
    if (text.find(R"("stream":true)") == text.npos && text.find(R"("stream": true)") == text.npos) {
      co_await exchange.reply(200, "application/json", exchange.request().method() == "POST" ? whole : about);
      co_return;
    }
    const Duration pace = text.find("[slowly]") == text.npos ? 10ms : 1000ms;
    exchange.add_field("Content-Type", "text/event-stream");
    exchange.begin(200, {});
    for (int i = 0; i < 100; ++i) {
      loop::Io io = co_await exchange.write(token, false);
      for (const Instant next = exchange.waiter().loop().now() + pace; io == loop::Io::ok;) {
        io = co_await exchange.waiter().wait(next);
      }
      if (io != loop::Io::timed_out) co_return;
    }
    co_await exchange.write(ending, true);
  }
  loop::Task<> refuse(http::Exchange&, const http::BadRequest&) override { co_return; }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::signal(SIGPIPE, SIG_IGN);
  loop::Loop loop;
  Engine engine;
  http::Server server{loop, engine};
  const auto listener = loop::Listener::open(loop, {"127.0.0.1", static_cast<std::uint16_t>(std::stoi(argv[1]))},
                                             [&](int descriptor) { server.adopt(descriptor, {}, {}); });
  if (!listener) return 1;
  loop.run();
}
