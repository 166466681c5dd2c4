#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fabric/dialect/reply.hpp"
#include "fabric/translate/translation.hpp"
#include "fabric/translate/tree.hpp"

/// A reply in no particular API. Each API has one function that reads its events and whole replies into this, and one
/// `Writer`. Every text here is a raw JSON string.
namespace linegate::translate {

/// Stands in every id that a translation makes up, after the usual prefix.
constexpr std::string_view id_mark = "_lg0";

enum class Stop : std::uint8_t { end, length, calls, sequence, refused };

/// One run of text or reasoning, or one tool call.
struct Item {
  enum class Kind : std::uint8_t { text, reasoning, call };

  Kind kind = Kind::text;
  std::uint64_t key = 0;  // The backend's number for a call.
  std::string id;
  std::string name;
  Buffer text;  // A call's arguments.
};

struct Failure {
  std::string code = "backend_failed";
  Buffer message;
  int status = 502;
};

struct Reply {
  static constexpr std::size_t items_max = 4096;
  static constexpr std::size_t bytes_max = 32 << 20;

  const Asked& asked;
  std::string id;  // With no prefix.
  std::int64_t created = 0;
  std::string model;
  std::vector<Item> items;
  std::size_t closed = 0;  // So many items have been ended, and take no more text.
  std::size_t bytes = 0;
  std::optional<Stop> stop;
  Buffer stop_sequence;
  std::optional<Failure> failure;
  dialect::Usage usage;
  std::uint64_t reasoning_tokens = 0;

  void add_text(Item::Kind kind, std::string_view text);
  /// Adds to the latest call numbered `key`, or starts one if there is none or `call_id` is new.
  void add_to_call(std::uint64_t key, std::string_view call_id, std::string_view name, std::string_view arguments);
  void fail(std::string_view message);
  /// Reads an error in any API's shape.
  void fail(const Node& body);
  /// Why it stopped. Some engines say only "stop" after a tool call.
  [[nodiscard]] Stop reason() const noexcept;

 private:
  void append(Item& item, std::string_view text);
};

void read_chat_reply(Reply& into, const Node& event);
void read_messages_reply(Reply& into, const Node& event);
void read_responses_reply(Reply& into, const Node& event);

/// Writes one API's form of a reply: either `whole`, or `start`, each item in turn, and `end` or `error`.
class Writer {
 public:
  Writer(Reply& reply, Buffer& out) noexcept : reply_(reply), out_(out) {}
  virtual ~Writer() = default;

  virtual void whole() = 0;
  virtual void start() = 0;
  virtual void open(std::size_t index) = 0;
  virtual void more(std::size_t index, std::string_view text) = 0;
  virtual void close(std::size_t index) = 0;
  virtual void end() = 0;
  virtual void error() = 0;
  /// Whether `close` or `end` reads text that has been given to `more`.
  [[nodiscard]] virtual bool repeats_text() const noexcept { return false; }

 protected:
  Reply& reply_;
  Buffer& out_;
};

[[nodiscard]] std::unique_ptr<Writer> chat_writer(Reply& reply, Buffer& out);
[[nodiscard]] std::unique_ptr<Writer> messages_writer(Reply& reply, Buffer& out);
[[nodiscard]] std::unique_ptr<Writer> responses_writer(Reply& reply, Buffer& out);

/// The member "error", for a reply that has failed.
void put_error(Buffer& out, const Reply& reply);

}  // namespace linegate::translate
