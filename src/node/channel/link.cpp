#include "node/channel/link.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/seal/mac.hpp"

// Each end sends a greeting: the protocol's name and version, and a nonce. Then come frames: a length, that many bytes
// of messages, and a MAC. A message is the length of its type in one byte, the type, a length and the body. Lengths are
// four bytes, little-endian. Each end's first frame is empty, as are its heartbeats.
namespace linegate::node {
namespace {

using loop::Io;

constexpr std::string_view protocol_name = "linegate-node 1\n";
constexpr std::size_t greeting_bytes = protocol_name.size() + 48;
constexpr std::size_t length_bytes = 4;
constexpr std::size_t mac_bytes = sizeof(seal::Digest);
constexpr std::size_t frame_bytes_max = 2 * Link::message_bytes_max;
// Writes alternate with reads, so that two ends with much to say do not wait for each other.
constexpr std::size_t piece_bytes = 64 << 10;
constexpr Duration heartbeat_period = 1s;
constexpr Duration silence_max = 10s;

void append_length(std::string& out, std::size_t length) {
  for (std::size_t byte = 0; byte < length_bytes; ++byte) out += static_cast<char>(length >> (8 * byte));
}

std::size_t length_at(std::string_view bytes) {
  std::size_t length = 0;
  for (std::size_t byte = length_bytes; byte-- > 0;) length = length << 8 | static_cast<std::uint8_t>(bytes[byte]);
  return length;
}

/// The frames that go one way.
struct Direction {
  seal::Digest key{};
  std::uint64_t frames = 0;

  seal::Digest next_mac(std::string_view content) {
    return seal::hmac(seal::bytes_of(key), {fmt::format_int{frames++}.c_str(), ":", content});
  }
};

// The link whose messages this thread is handling. It looks at its queue next, so an answer need not wake it.
thread_local const Link* delivering = nullptr;

}  // namespace

class Link::Conversation {
 public:
  Conversation(Link& link, loop::Socket& socket, loop::Waiter& waiter, std::function<void()> on_open,
               Listener on_message)
      : link_(link),
        socket_(socket),
        waiter_(waiter),
        on_open_(std::move(on_open)),
        on_message_(std::move(on_message)) {}
  Conversation(const Conversation&) = delete;
  ~Conversation() {
    const std::lock_guard guard{link_.mutex_};
    link_.wake_ = nullptr;
    link_.queued_ = {};
  }

  loop::Task<std::string> greet(End end, std::string_view key) {
    const std::string ours = std::string{protocol_name} + seal::random_key();
    std::string_view unsent = ours;
    Io io = co_await socket_.write({&unsent, 1}, silence_max);
    while (io == Io::ok && input_.size() < greeting_bytes) {
      io = co_await socket_.read(input_, greeting_bytes, heard_ + silence_max);
    }
    if (!input_.view().starts_with(protocol_name) || input_.size() < greeting_bytes) {
      co_return "the other end does not speak this version of the nodes' channel; check the port, and TLS at both ends";
    }
    const std::string_view theirs = input_.view().substr(0, greeting_bytes);
    out_.key = seal::hmac(key, {end == End::node ? "from node" : "from gate", ours, theirs});
    in_.key = seal::hmac(key, {end == End::node ? "from gate" : "from node", theirs, ours});
    input_.erase(0, greeting_bytes);
    frame({});
    co_return "";
  }

  loop::Task<std::string> converse() {
    for (Io io = Io::ok; io == Io::ok || io == Io::timed_out;) {
      if (sent_ == output_.size()) take_queued();
      if (sent_ < output_.size()) {
        std::string_view piece = std::string_view{output_}.substr(sent_, piece_bytes);
        sent_ += piece.size();
        if (co_await socket_.write({&piece, 1}, silence_max) != Io::ok) break;
      }
      // With a deadline of now, this takes what has come and does not wait.
      io = co_await socket_.read(input_, 4 * piece_bytes, now());
      if (io == Io::ok && in_.frames > 0) heard_ = now();
      if (const auto fault = read_frames(); !fault.empty()) co_return std::string{fault};
      if (now() - heard_ > silence_max) co_return "the other end went silent";
      if (io == Io::timed_out && sent_ == output_.size() && !has_queued()) {
        io = co_await waiter_.wait(spoke_ + heartbeat_period);
      }
    }
    co_return "the connection closed";
  }

 private:
  [[nodiscard]] Instant now() const { return waiter_.loop().now(); }

  [[nodiscard]] bool has_queued() const {
    const std::lock_guard guard{link_.mutex_};
    return !link_.queued_.empty();
  }

  void take_queued() {
    std::string messages;
    {
      const std::lock_guard guard{link_.mutex_};
      messages.swap(link_.queued_);
    }
    if (!messages.empty() || now() >= spoke_ + heartbeat_period) frame(messages);
  }

  void frame(std::string_view messages) {
    output_ = std::string{};
    sent_ = 0;
    append_length(output_, messages.size());
    output_.append(messages).append(seal::bytes_of(out_.next_mac(messages)));
    spoke_ = now();
  }

  /// Gives a reason to end the conversation, or nothing.
  std::string_view read_frames() {
    std::string_view rest = input_.view();
    while (rest.size() >= length_bytes) {
      const bool is_first = in_.frames == 0;
      const std::size_t length = length_at(rest);
      if (length > (is_first ? 0 : frame_bytes_max)) return "a frame is too long";
      if (rest.size() < length_bytes + length + mac_bytes) break;
      const std::string_view content = rest.substr(length_bytes, length);
      if (!seal::same_secret(rest.substr(length_bytes + length, mac_bytes), seal::bytes_of(in_.next_mac(content)))) {
        return is_first ? "the other end has another key" : "a frame was changed on its way";
      }
      rest.remove_prefix(length_bytes + length + mac_bytes);
      if (is_first) open();
      delivering = &link_;
      const bool is_sound = deliver(content);
      delivering = nullptr;
      if (!is_sound) return "a message is malformed";
    }
    input_.erase(0, input_.size() - rest.size());
    if (input_.empty()) input_.release();
    return {};
  }

  void open() {
    heard_ = now();
    {
      const std::lock_guard guard{link_.mutex_};
      link_.wake_ = waiter_.waker();
    }
    on_open_();
  }

  bool deliver(std::string_view messages) {
    while (!messages.empty()) {
      const std::size_t type_bytes = static_cast<std::uint8_t>(messages[0]);
      const std::size_t head_bytes = 1 + type_bytes + length_bytes;
      if (messages.size() < head_bytes) return false;
      const std::size_t body_bytes = length_at(messages.substr(1 + type_bytes));
      if (messages.size() - head_bytes < body_bytes) return false;
      on_message_(messages.substr(1, type_bytes), messages.substr(head_bytes, body_bytes));
      messages.remove_prefix(head_bytes + body_bytes);
    }
    return true;
  }

  Link& link_;
  loop::Socket& socket_;
  loop::Waiter& waiter_;
  std::function<void()> on_open_;
  Listener on_message_;
  Direction in_;
  Direction out_;
  Buffer input_;
  std::string output_;
  std::size_t sent_ = 0;
  Instant heard_ = now();
  Instant spoke_;
};

bool Link::send(std::string_view type, std::string_view body) {
  const std::size_t bytes = 1 + type.size() + length_bytes + body.size();
  const std::lock_guard guard{mutex_};
  if (!wake_ || type.size() > 255 || body.size() > message_bytes_max || queued_.size() + bytes > frame_bytes_max) {
    return false;
  }
  if (queued_.empty() && delivering != this) wake_();
  queued_ += static_cast<char>(type.size());
  append_length(queued_.append(type), body.size());
  queued_.append(body);
  return true;
}

loop::Task<std::string> Link::run(loop::Socket& socket, loop::Waiter& waiter, End end, std::string_view key,
                                  std::function<void()> on_open, Listener on_message) {
  Conversation conversation{*this, socket, waiter, std::move(on_open), std::move(on_message)};
  if (std::string fault = co_await conversation.greet(end, key); !fault.empty()) co_return fault;
  co_return co_await conversation.converse();
}

seal::Digest derive_secret(std::string_view key, std::string_view boot, std::string_view purpose) {
  return seal::hmac(key, {"secret for ", purpose, "\n", boot});
}

}  // namespace linegate::node
