#include "gate/lab/lab.hpp"

#include <netinet/in.h>
#include <poll.h>

#include <atomic>
#include <bit>
#include <csignal>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

#include "client/client.hpp"
#include "gate/admin/client.hpp"
#include "gate/lab/network.hpp"

namespace linegate::lab {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

constexpr Duration look_every = 20ms;
constexpr Duration progress_every = 300ms;
constexpr Duration start_patience = 1min;
constexpr Duration totals_lag = 700ms;
constexpr int knock_ms = 300;

std::atomic<bool> interrupted = false;

class Session {
 public:
  explicit Session(const Options& options)
      : options_(options), network_(options), admin_{network_.access().admin_url, network_.access().admin_key} {}

  bool run() {
    network_.client().enter();
    await_node();
    start_ = Clock::now();
    say("The node takes payloads at {}.", network_.access().ports.text());
    const bool turned_away = !knock();
    say("A connection that was not admitted {}.", turned_away ? "got no answer" : "GOT THROUGH");
    const bool answered = send_requests();

    std::this_thread::sleep_for(totals_lag);
    const Json totals = page("switch").at("totals");
    const std::uint64_t past = page("flows").at("payload_bytes");
    say("Packets: {}. {} bytes of payload went past the gate.", totals.dump(), past);
    return turned_away && answered && past >= options_.requests * options_.bytes && shown_.empty();
  }

 private:
  template <class... Args>
  void say(fmt::format_string<Args...> text, Args&&... args) const {
    fmt::print("{:6.2f} s  {}\n", seconds_of(Clock::now() - start_), fmt::format(text, std::forward<Args>(args)...));
    std::fflush(stdout);
  }

  [[nodiscard]] Json page(const std::string& name) const {
    const auto reply = admin_.call("GET", {name});
    if (!reply) throw Trouble{reply.error()};
    return Json::parse(*reply);
  }

  void pause() {
    std::this_thread::sleep_for(look_every);
    network_.check();
    if (interrupted) throw Trouble{"interrupted"};
  }

  void await_node() {
    const auto is_ready = [&] {
      if (!admin_.call("GET", {"flows"}) || page("flows").at("nodes").empty()) return false;
      return page("nodes").value("/data/0/engines/0/state"_json_pointer, "") == "ready";
    };
    for (const Instant deadline = Clock::now() + start_patience; !is_ready(); pause()) {
      if (Clock::now() > deadline) throw Trouble{"the node did not join the gate"};
    }
  }

  /// Whether the node's data port answers a client that has no entry.
  [[nodiscard]] bool knock() const {
    const auto place = network_.access().ports.place_of({.flow = 1});
    const Descriptor probe{socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const sockaddr_in6 address{AF_INET6, htons(place.port), 0, std::bit_cast<in6_addr>(place.address)};
    std::ignore = connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
    pollfd answer{probe.get(), POLLOUT, 0};
    return poll(&answer, 1, knock_ms) > 0;
  }

  /// Whether the engine's answer is the one to this prompt.
  [[nodiscard]] bool ask(client::Client& client, std::size_t number) const {
    std::string prompt(options_.bytes, ' ');
    std::minstd_rand random{std::random_device{}()};
    for (char& letter : prompt) letter = static_cast<char>('a' + random() % 26);
    const auto body = fmt::format(R"({{"model":"lab","messages":[{{"role":"user","content":"{}"}}]}})", prompt);
    std::string answer;
    const auto reply = client.send("/chat/completions", body, [&](const client::Reply&, std::string_view bytes) {
      answer += bytes;
      return true;
    });
    const auto expected = Engine::answer_to(prompt);
    const bool whole = reply && answer.contains(expected);
    if (whole) say("Request {}: the engine read {}, as sent.", number, expected);
    if (!whole) say("Request {} FAILED: {}", number, reply ? answer : reply.error());
    return whole;
  }

  bool send_requests() {
    const auto client = client::Client::open(
        {.url = network_.access().gate_url, .key = network_.access().agent_key, .timeout = 30s, .direct_bytes = 1});
    if (!client) throw Trouble{client.error()};
    say("Sending {} requests of {} bytes; the tenant's rate is {} bytes a second.", options_.requests, options_.bytes,
        options_.rate);
    std::vector<std::future<bool>> asked;
    for (std::size_t number = 1; number <= options_.requests; ++number) {
      asked.push_back(std::async(std::launch::async, [&, number] { return ask(**client, number); }));
    }
    bool answered = true;
    try {
      for (auto& request : asked) {
        for (; request.wait_for(0s) != std::future_status::ready; pause()) show_changes();
        answered &= request.get();
      }
    } catch (...) {
      network_.stop_serving();
      throw;
    }
    show_changes();
    return answered;
  }

  void show_changes() {
    const bool progress_is_due = Clock::now() >= progress_at_;
    if (progress_is_due) progress_at_ = Clock::now() + progress_every;
    auto gone = std::exchange(shown_, {});
    const Json table = page("switch");
    for (const Json& row : table.at("rows")) {
      const std::string place = row.at("place");
      const std::uint64_t packets = row.at("packets");
      auto known = gone.extract(place);
      shown_[place] = known && !progress_is_due ? known.mapped() : packets;
      if (!known)
        say("+ {}  from {}, DSCP {}{}", place, row.value("source", "anywhere"), row.at("dscp").dump(), flags_in(row));
      if (known && shown_[place] != known.mapped())
        say("  {}  {} packets, {} bytes", place, packets, row.at("bytes").dump());
    }
    for (const auto& [place, _] : gone) say("- {}", place);
  }

  [[nodiscard]] std::string flags_in(const Json& row) const {
    if (!network_.access().ports.prefix) return {};
    const auto flags = protocol::Flags::in(protocol::Ip::parse(row.at("address").get<std::string>()).value());
    return fmt::format(", agent {}, domain {}, {}, memory class {}", flags.agent, flags.domain, name_of(flags.modality),
                       flags.memory_class);
  }

  const Options& options_;
  Network network_;
  const admin::Client admin_;
  Instant start_, progress_at_;
  std::map<std::string, std::uint64_t> shown_;  // Each place's packets, when last shown.
};

}  // namespace

Expected<bool> run(const Options& options) {
  for (const char* proxy : {"http_proxy", "all_proxy", "ALL_PROXY"}) unsetenv(proxy);
  std::signal(SIGPIPE, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { interrupted = true; });
  try {
    return Session{options}.run();
  } catch (const Trouble& trouble) {
    return failure("lab: {}", trouble.what());
  }
}

}  // namespace linegate::lab
