#include <array>

#include "fabric/dialect/json_text.hpp"
#include "fabric/translate/reply.hpp"

namespace linegate::translate {
namespace {

using Kind = Item::Kind;

// In the order of `Stop`.
constexpr std::array<std::string_view, 5> stop_words{"end_turn", "max_tokens", "tool_use", "stop_sequence", "refusal"};

/// A block, or a change to one.
void read_block(Reply& into, const Node& block, std::uint64_t index) {
  const auto type = block["type"].raw();
  if (type == "text" || type == "text_delta") into.add_text(Kind::text, block["text"].raw());
  if (type == "thinking" || type == "thinking_delta") into.add_text(Kind::reasoning, block["thinking"].raw());
  if (type == "input_json_delta") into.add_to_call(index, {}, {}, block["partial_json"].raw());
  if (type != "tool_use") return;
  Buffer arguments;
  if (!block["input"].is_blank()) dialect::append_escaped(arguments, block["input"].json());
  into.add_to_call(index, block["id"].raw(), block["name"].raw(), arguments.view());
}

void read_stop(Reply& into, std::string_view word) {
  if (word.empty()) return;
  into.stop = is_any(word, {"max_tokens", "model_context_window_exceeded"}) ? Stop::length
              : word == "refusal"                                           ? Stop::refused
                                                                            : Stop::end;
}

class MessagesWriter final : public Writer {
 public:
  using Writer::Writer;

  void whole() override {
    head();
    for (const Item& item : reply_.items) {
      put_next(out_, "");
      block(item, item.text.view());
    }
    put(out_, "],");
    stop();
    put(out_, ",");
    usage();
    put(out_, "}");
  }

  void start() override {
    event("message_start", R"(,"message":)");
    head();
    put(out_, R"(],"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":0,"output_tokens":0}}})", "\n\n");
  }

  void open(std::size_t index) override {
    event("content_block_start", R"(,"index":)", index, R"(,"content_block":)");
    block(reply_.items[index], "");
    put(out_, "}\n\n");
  }

  void more(std::size_t index, std::string_view text) override {
    constexpr std::array<std::string_view, 3> openings{R"("text_delta","text":")", R"("thinking_delta","thinking":")",
                                                       R"("input_json_delta","partial_json":")"};
    event("content_block_delta", R"(,"index":)", index, R"(,"delta":{"type":)",
          openings[static_cast<std::size_t>(reply_.items[index].kind)], text, "\"}}\n\n");
  }

  void close(std::size_t index) override {
    // The SDK would read broken arguments as far as they go, and the tool would run on those.
    if (Buffer checked; reply_.items[index].kind == Kind::call && !input(checked, reply_.items[index].text.view()))
      return;
    event("content_block_stop", R"(,"index":)", index, "}\n\n");
  }

  void end() override {
    event("message_delta", R"(,"delta":{)");
    stop();
    put(out_, "},");
    usage();
    put(out_, "}\n\n");
    event("message_stop", "}\n\n");
  }

  void error() override {
    event("error", ",");
    put_error(out_, reply_);
    put(out_, "}\n\n");
  }

 private:
  template <class... Pieces>
  void event(std::string_view type, const Pieces&... pieces) {
    put(out_, "event: ", type, "\ndata: {\"type\":\"", type, "\"", pieces...);
  }
  void head() {
    put(out_, R"({"id":"msg)", id_mark, reply_.id, R"(","type":"message","role":"assistant","model":")", reply_.model,
        R"(","content":[)");
  }
  bool input(Buffer& out, std::string_view arguments) {
    if (append_object_in(out, arguments)) return true;
    put(out, "{}");
    if (reply_.stop != Stop::length) reply_.fail("The model called a tool with arguments that are not a JSON object.");
    return !reply_.failure;
  }
  void block(const Item& item, std::string_view text) {
    if (item.kind == Kind::text) return put(out_, R"({"type":"text","text":")", text, "\"}");
    if (item.kind == Kind::reasoning)
      return put(out_, R"({"type":"thinking","signature":"","thinking":")", text, "\"}");
    put(out_, R"({"type":"tool_use","id":")", item.id, R"(","name":")", item.name, R"(","input":)");
    input(out_, text);
    put(out_, "}");
  }
  void stop() {
    const Stop reason = reply_.reason();
    put(out_, R"("stop_reason":")", stop_words[static_cast<std::size_t>(reason)], R"(","stop_sequence":)");
    reason == Stop::sequence ? put(out_, "\"", reply_.stop_sequence.view(), "\"") : put(out_, "null");
  }
  void usage() {
    const auto& used = reply_.usage;
    put(out_, R"("usage":{"input_tokens":)", used.input - used.cached_input - used.cache_write,
        R"(,"cache_creation_input_tokens":)", used.cache_write, R"(,"cache_read_input_tokens":)", used.cached_input,
        R"(,"output_tokens":)", used.output, "}");
  }
};

}  // namespace

void read_messages_reply(Reply& into, const Node& event) {
  if (event["error"]) return into.fail(event);
  if (into.model.empty()) into.model = (event["message"] ? event["message"] : event)["model"].raw();
  read_block(into, event["content_block"] ? event["content_block"] : event["delta"], event["index"].count());
  std::uint64_t index = 0;
  for (const Node& block : event["content"]) read_block(into, block, index++);
  if (event["content"]) into.stop = Stop::end;
  read_stop(into, (event["delta"] ? event["delta"] : event)["stop_reason"].raw());
}

std::unique_ptr<Writer> messages_writer(Reply& reply, Buffer& out) {
  return std::make_unique<MessagesWriter>(reply, out);
}

}  // namespace linegate::translate
