#include <algorithm>
#include <array>

#include "fabric/dialect/json_text.hpp"
#include "fabric/translate/reply.hpp"

namespace linegate::translate {
namespace {

using Kind = Item::Kind;

// In the order of `Stop`.
constexpr std::array<std::string_view, 5> stop_words{"stop", "length", "tool_calls", "stop", "content_filter"};

void read_call(Reply& into, const Node& call, std::uint64_t position) {
  const Node& arguments = call["function"]["arguments"];
  // Some engines give the object itself.
  Buffer escaped;
  if (arguments.is_object()) dialect::append_escaped(escaped, arguments.json());
  into.add_to_call(call["index"] ? call["index"].count() : position, call["id"].raw(), call["function"]["name"].raw(),
                   arguments.is_object() ? escaped.view() : arguments.raw());
}

/// In a whole reply, llama-server repeats the message that it was to continue. Only it reports "timings".
std::string_view without_prefill(const Asked& asked, const Node& reply, std::string_view content, Buffer& storage) {
  if (asked.prefill.empty() || !reply["timings"] || !reply["choices"].first()["message"]) return content;
  Buffer text;
  dialect::append_unescaped(text, content);
  if (text.size() < asked.prefill_bytes || !text.view().starts_with(asked.prefill.view())) return content;
  const std::string_view rest = text.view().substr(asked.prefill_bytes);
  const bool splits_a_character = !rest.empty() && (rest[0] & 0xC0) == 0x80;
  if (splits_a_character) return content;
  dialect::append_escaped(storage, rest);
  return storage.view();
}

class ChatWriter final : public Writer {
 public:
  using Writer::Writer;

  void whole() override {
    head("chat.completion");
    put(out_, R"([{"index":0,"message":{"role":"assistant","content":)");
    has(Kind::text) || !has(Kind::call) ? joined(Kind::text) : put(out_, "null");
    if (has(Kind::reasoning)) {
      put(out_, R"(,"reasoning_content":)");
      joined(Kind::reasoning);
    }
    if (has(Kind::call)) put(out_, R"(,"tool_calls":[)");
    for (const Item& item : reply_.items) {
      if (item.kind != Kind::call) continue;
      put_next(out_, "{");
      call(item, item.text.empty() ? "{}" : item.text.view());
    }
    put(out_, has(Kind::call) ? "]" : "", R"(},"logprobs":null,"finish_reason":")", stop_word(), "\"}]");
    usage();
  }

  void start() override { chunk(R"("role":"assistant","content":"")"); }

  void open(std::size_t index) override {
    if (reply_.items[index].kind != Kind::call) return;
    open_chunk();
    put(out_, R"("tool_calls":[{"index":)", calls_, ",");
    call(reply_.items[index], "");
    put(out_, "]", chunk_end);
  }

  void more(std::size_t index, std::string_view text) override {
    const Kind kind = reply_.items[index].kind;
    if (kind != Kind::call)
      return chunk(kind == Kind::text ? R"("content":")" : R"("reasoning_content":")", text, "\"");
    chunk(R"("tool_calls":[{"index":)", calls_, R"(,"function":{"arguments":")", text, "\"}}]");
  }

  void close(std::size_t index) override {
    if (reply_.items[index].kind != Kind::call) return;
    if (reply_.items[index].text.empty()) more(index, "{}");
    ++calls_;
  }

  void end() override {
    open_chunk();
    put(out_, R"(},"finish_reason":")", stop_word(), "\"}]}\n\n");
    if (reply_.asked.asks_usage) {
      put(out_, "data: ");
      head("chat.completion.chunk");
      put(out_, "[]");
      usage();
      put(out_, "\n\n");
    }
    put(out_, "data: [DONE]\n\n");
  }

  void error() override {
    put(out_, "data: {");
    put_error(out_, reply_);
    put(out_, "}\n\n");
  }

 private:
  static constexpr std::string_view chunk_end = "},\"finish_reason\":null}]}\n\n";

  [[nodiscard]] bool has(Kind kind) const {
    return std::ranges::find(reply_.items, kind, &Item::kind) != reply_.items.end();
  }
  [[nodiscard]] std::string_view stop_word() const { return stop_words[static_cast<std::size_t>(reply_.reason())]; }

  void head(std::string_view object) {
    put(out_, R"({"id":"chatcmpl)", id_mark, reply_.id, R"(","object":")", object, R"(","created":)", reply_.created,
        R"(,"model":")", reply_.model, R"(","choices":)");
  }
  void open_chunk() {
    put(out_, "data: ");
    head("chat.completion.chunk");
    put(out_, R"([{"index":0,"delta":{)");
  }
  template <class... Pieces>
  void chunk(const Pieces&... pieces) {
    open_chunk();
    put(out_, pieces..., chunk_end);
  }
  void joined(Kind kind) {
    put(out_, "\"");
    for (const Item& item : reply_.items) put(out_, item.kind == kind ? item.text.view() : "");
    put(out_, "\"");
  }
  void call(const Item& item, std::string_view arguments) {
    put(out_, R"("id":")", item.id, R"(","type":"function","function":{"name":")", item.name, R"(","arguments":")",
        arguments, "\"}}");
  }
  void usage() {
    const auto& used = reply_.usage;
    put(out_, R"(,"usage":{"prompt_tokens":)", used.input, R"(,"completion_tokens":)", used.output,
        R"(,"total_tokens":)", used.input + used.output, R"(,"prompt_tokens_details":{"cached_tokens":)",
        used.cached_input, R"(},"completion_tokens_details":{"reasoning_tokens":)", reply_.reasoning_tokens, "}}}");
  }

  std::size_t calls_ = 0;
};

}  // namespace

void read_chat_reply(Reply& into, const Node& event) {
  if (event["error"]) return into.fail(event);
  if (into.model.empty()) into.model = event["model"].raw();
  if (event["usage"]) into.reasoning_tokens = event["usage"]["completion_tokens_details"]["reasoning_tokens"].count();

  const Node& choice = event["choices"].first();
  const Node& message = choice["delta"] ? choice["delta"] : choice["message"];
  const Node& reasoning = message["reasoning_content"];
  into.add_text(Kind::reasoning, (reasoning.is_blank() ? message["reasoning"] : reasoning).raw());
  Buffer storage;
  into.add_text(Kind::text, without_prefill(into.asked, event, message["content"].raw(), storage));
  for (const Node& part : message["content"]) into.add_text(Kind::text, part["text"].raw());
  into.add_text(Kind::text, message["refusal"].raw());
  if (!message["refusal"].is_blank()) into.stop = Stop::refused;
  std::uint64_t position = 0;
  for (const Node& call : message["tool_calls"]) read_call(into, call, position++);

  const auto word = choice["finish_reason"].raw();
  if (into.stop || (word.empty() && !choice["message"])) return;
  if (word == "abort" || word == "error") return into.fail("The backend gave up before the end of its answer.");
  into.stop = word == "length" ? Stop::length : word == "content_filter" ? Stop::refused : Stop::end;
  // Only vLLM and SGLang say which sequence stopped them.
  into.stop_sequence.append((choice["stop_reason"] ? choice["stop_reason"] : choice["matched_stop"]).raw());
  if (into.stop == Stop::end && !into.stop_sequence.empty()) into.stop = Stop::sequence;
}

std::unique_ptr<Writer> chat_writer(Reply& reply, Buffer& out) { return std::make_unique<ChatWriter>(reply, out); }

}  // namespace linegate::translate
