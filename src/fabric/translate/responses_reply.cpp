#include "fabric/translate/reply.hpp"

namespace linegate::translate {
namespace {

using Kind = Item::Kind;

void read_output_item(Reply& into, const Node& item, std::uint64_t index) {
  const auto type = item["type"].raw();
  if (type == "function_call")
    into.add_to_call(index, item["call_id"].raw(), item["name"].raw(), item["arguments"].raw());
  if (type != "message" && type != "reasoning") return;
  for (const Node& part : item["content"].is_blank() ? item["summary"] : item["content"]) {
    into.add_text(type == "message" ? Kind::text : Kind::reasoning,
                  (part["text"] ? part["text"] : part["refusal"]).raw());
  }
}

void read_ending(Reply& into, const Node& response) {
  if (response["error"] || response["status"].raw() == "failed") return into.fail(response);
  // What a stream has not told in pieces, its last event tells whole.
  if (std::uint64_t index = 0; into.items.empty()) {
    for (const Node& item : response["output"]) read_output_item(into, item, index++);
  }
  const auto cut_by = response["incomplete_details"]["reason"].raw();
  into.stop = cut_by == "content_filter"                 ? Stop::refused
              : response["status"].raw() == "incomplete" ? Stop::length
                                                         : Stop::end;
  into.reasoning_tokens = response["usage"]["output_tokens_details"]["reasoning_tokens"].count();
}

class ResponsesWriter final : public Writer {
 public:
  ResponsesWriter(Reply& reply, Buffer& out) : Writer(reply, out), renamed_(reply.asked.renamed.view()) {}

  [[nodiscard]] bool repeats_text() const noexcept override { return true; }

  void whole() override { response(status()); }

  void start() override {
    lifecycle("created", "in_progress");
    lifecycle("in_progress", "in_progress");
  }

  void open(std::size_t index) override {
    event("output_item.added", R"(,"output_index":)", index, R"(,"item":)");
    item(index, false);
    put(out_, "}\n\n");
    if (reply_.items[index].kind != Kind::call) part_event("content_part.added", index, "");
  }

  void more(std::size_t index, std::string_view text) override {
    // A freeform tool's input is known only when the object around it is whole.
    if (!is_freeform(index)) text_event(".delta", index, "delta", text);
  }

  void close(std::size_t index) override {
    const Item& closing = reply_.items[index];
    if (closing.kind != Kind::call) {
      text_event(".done", index, "text", closing.text.view());
      part_event("content_part.done", index, closing.text.view());
    } else {
      Buffer storage;
      const auto input = input_of(index, storage);
      if (is_freeform(index) || closing.text.empty()) text_event(".delta", index, "delta", input);
      text_event(".done", index, is_freeform(index) ? "input" : "arguments", input);
    }
    event("output_item.done", R"(,"output_index":)", index, R"(,"item":)");
    item(index, true);
    put(out_, "}\n\n");
  }

  void end() override { lifecycle(status(), status()); }

  void error() override {
    // The SDK raises on the member "error". Other clients wait for the response to fail.
    put(out_, "event: error\ndata: {\"type\":\"error\",\"sequence_number\":", sequence_++, R"(,"code":")",
        reply_.failure->code, R"(","param":null,"message":")", reply_.failure->message.view(), "\",");
    put_error(out_, reply_);
    put(out_, "}\n\n");
    lifecycle("failed", "failed");
  }

 private:
  [[nodiscard]] bool is_cut() const { return reply_.stop == Stop::length || reply_.stop == Stop::refused; }
  [[nodiscard]] std::string_view status() const { return is_cut() ? "incomplete" : "completed"; }
  [[nodiscard]] const Node& terms_of(std::size_t index) const { return renamed_.root()[reply_.items[index].name]; }
  [[nodiscard]] bool is_freeform(std::size_t index) const { return static_cast<bool>(terms_of(index)["freeform"]); }

  std::string_view input_of(std::size_t index, Buffer& storage) const {
    const std::string_view arguments = reply_.items[index].text.view();
    if (!is_freeform(index)) return arguments.empty() ? "{}" : arguments;
    if (!append_object_in(storage, arguments)) return arguments;
    const Tree tree{storage.view()};
    return tree.root()["input"].is_string() ? tree.root()["input"].raw() : arguments;
  }

  template <class... Pieces>
  void event(std::string_view type, const Pieces&... pieces) {
    put(out_, "event: response.", type, "\ndata: {\"type\":\"response.", type, R"(","sequence_number":)", sequence_++,
        pieces...);
  }
  void lifecycle(std::string_view type, std::string_view state) {
    event(type, R"(,"response":)");
    response(state);
    put(out_, "}\n\n");
  }
  void item_id(std::size_t index) {
    const Kind kind = reply_.items[index].kind;
    put(out_,
        kind == Kind::text        ? "msg"
        : kind == Kind::reasoning ? "rs"
        : is_freeform(index)      ? "ctc"
                                  : "fc",
        id_mark, reply_.id, index);
  }
  void item_event(std::string_view type, std::size_t index) {
    event(type, R"(,"output_index":)", index, R"(,"item_id":")");
    item_id(index);
    put(out_, reply_.items[index].kind == Kind::call ? "\"" : R"(","content_index":0)");
  }
  void text_event(std::string_view ending, std::size_t index, std::string_view key, std::string_view text) {
    const Kind kind = reply_.items[index].kind;
    const auto* subject = kind == Kind::text        ? "output_text"
                          : kind == Kind::reasoning ? "reasoning_text"
                          : is_freeform(index)      ? "custom_tool_call_input"
                                                    : "function_call_arguments";
    item_event(std::string{subject}.append(ending), index);
    put(out_, kind == Kind::text ? R"(,"logprobs":[],")" : ",\"", key, "\":\"", text, "\"}\n\n");
  }
  void part_event(std::string_view type, std::size_t index, std::string_view text) {
    item_event(type, index);
    put(out_, R"(,"part":)");
    part(reply_.items[index].kind, text);
    put(out_, "}\n\n");
  }
  void part(Kind kind, std::string_view text) {
    put(out_, kind == Kind::text ? R"({"type":"output_text","annotations":[])" : R"({"type":"reasoning_text")",
        R"(,"text":")", text, "\"}");
  }

  void item(std::size_t index, bool done) {
    const Item& shown = reply_.items[index];
    put(out_, R"({"id":")");
    item_id(index);
    put(out_, R"(","status":")", !done ? "in_progress" : index + 1 == reply_.items.size() ? status() : "completed");
    if (shown.kind != Kind::call) {
      // Without encrypted content, reasoning that is sent back would name something that a backend has stored.
      put(out_,
          shown.kind == Kind::text ? R"(","type":"message","role":"assistant")"
                                   : R"(","type":"reasoning","summary":[],"encrypted_content":"none")",
          R"(,"content":[)");
      if (done) part(shown.kind, shown.text.view());
      return put(out_, "]}");
    }
    Buffer storage;
    const Node& terms = terms_of(index);
    put(out_, R"(","call_id":")", shown.id, R"(","name":")", terms ? terms["name"].raw() : shown.name,
        is_freeform(index) ? R"(","type":"custom_tool_call","input":")" : R"(","type":"function_call","arguments":")",
        done ? input_of(index, storage) : "", "\"");
    put_member(out_, "namespace", terms["namespace"]);
    put(out_, "}");
  }

  void response(std::string_view state) {
    put(out_, R"({"id":"resp)", id_mark, reply_.id, R"(","object":"response","created_at":)", reply_.created,
        R"(,"model":")", reply_.model, R"(","status":")", state, R"(","store":false,)", reply_.asked.echo.view());
    state == "failed" ? put_error(out_, reply_) : put(out_, R"("error":null)");
    put(out_, R"(,"incomplete_details":)",
        state != "incomplete"         ? "null"
        : reply_.stop == Stop::length ? R"({"reason":"max_output_tokens"})"
                                      : R"({"reason":"content_filter"})",
        R"(,"output":[)");
    if (state == "in_progress" || state == "failed") return put(out_, R"(],"usage":null})");
    for (std::size_t index = 0; index < reply_.items.size(); ++index) {
      put_next(out_, "");
      item(index, true);
    }
    const auto& used = reply_.usage;
    put(out_, R"(],"usage":{"input_tokens":)", used.input, R"(,"output_tokens":)", used.output, R"(,"total_tokens":)",
        used.input + used.output, R"(,"input_tokens_details":{"cached_tokens":)", used.cached_input,
        R"(,"cache_write_tokens":)", used.cache_write, R"(},"output_tokens_details":{"reasoning_tokens":)",
        reply_.reasoning_tokens, "}}}");
  }

  Tree renamed_;
  std::uint64_t sequence_ = 0;
};

}  // namespace

void read_responses_reply(Reply& into, const Node& event) {
  const auto type = event["type"].raw();
  const auto index = event["output_index"].count();
  if (into.model.empty()) into.model = (event["response"] ? event["response"] : event)["model"].raw();
  if (type == "error" || event["error"]) {
    into.fail(event);
  } else if (is_any(type, {"response.output_text.delta", "response.refusal.delta"})) {
    into.add_text(Kind::text, event["delta"].raw());
  } else if (is_any(type, {"response.reasoning_text.delta", "response.reasoning_summary_text.delta"})) {
    into.add_text(Kind::reasoning, event["delta"].raw());
  } else if (type == "response.output_item.added") {
    read_output_item(into, event["item"], index);
  } else if (type == "response.function_call_arguments.delta") {
    into.add_to_call(index, {}, {}, event["delta"].raw());
  } else if (type == "response.output_item.done" && !into.items.empty()) {
    const Item& last = into.items.back();
    if (last.id == event["item"]["call_id"].raw() && last.kind == Kind::call && last.text.empty()) {
      into.add_to_call(last.key, {}, {}, event["item"]["arguments"].raw());
    }
  } else if (is_any(type, {"response.completed", "response.incomplete", "response.failed"})) {
    read_ending(into, event["response"]);
  } else if (event["output"]) {
    read_ending(into, event);
  }
}

std::unique_ptr<Writer> responses_writer(Reply& reply, Buffer& out) {
  return std::make_unique<ResponsesWriter>(reply, out);
}

}  // namespace linegate::translate
