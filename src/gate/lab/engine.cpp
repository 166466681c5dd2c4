#include "gate/lab/engine.hpp"

#include "common/http/server.hpp"
#include "common/loop/network.hpp"
#include "common/seal/seal.hpp"

namespace linegate::lab {
namespace {

class Front final : public http::Handler {
  loop::Task<> handle(http::Exchange& exchange) override {
    std::string_view prompt = (co_await exchange.read_body()).value_or("");
    constexpr std::string_view opening = R"("content":")";
    const auto at = prompt.find(opening);
    prompt = at == std::string_view::npos ? "" : prompt.substr(at + opening.size());
    prompt = prompt.substr(0, prompt.find('"'));
    const auto reply = fmt::format(
        R"({{"object":"chat.completion","choices":[{{"index":0,"message":{{"role":"assistant","content":"{}"}},)"
        R"("finish_reason":"stop"}}],"usage":{{"prompt_tokens":{},"completion_tokens":8}}}})",
        Engine::answer_to(prompt), prompt.size() / 4);
    co_await exchange.reply(200, "application/json", reply);
  }

  loop::Task<> refuse(http::Exchange& exchange, const http::BadRequest& bad) override {
    co_await exchange.reply(bad.status, "text/plain", bad.message);
  }
};

}  // namespace

Engine::Engine(const Host& host)
    : thread_([this, &host] {
        host.enter();
        Front front;
        http::Server server{loop_, front};
        const auto listener =
            loop::Listener::open(loop_, {"127.0.0.1", port}, [&](int accepted) { server.adopt(accepted, {}, {}); });
        loop_.run();
        server.cancel();
      }) {}

Engine::~Engine() {
  loop_.post([this] { loop_.stop(); });
}

std::string Engine::answer_to(std::string_view prompt) {
  return fmt::format("{} bytes with SHA-256 {}", prompt.size(), seal::to_hex(seal::sha256(prompt)).substr(0, 12));
}

}  // namespace linegate::lab
