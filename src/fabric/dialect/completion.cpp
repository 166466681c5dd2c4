#include "fabric/dialect/completion.hpp"

#include <algorithm>

#include "fabric/dialect/json.hpp"

namespace linegate::dialect {
namespace {

using json::Type;
using json::Value;

constexpr std::size_t calls_max = 128;

Finish finish_of(std::string_view reason) noexcept {
  if (reason.empty()) return Finish::none;
  if (reason == "stop" || reason == "end_turn" || reason == "stop_sequence") return Finish::stop;
  if (reason == "tool_calls" || reason == "tool_use" || reason == "function_call") return Finish::tools;
  return reason == "length" || reason == "max_tokens" ? Finish::length : Finish::other;
}

bool is_empty(Value& value) {
  if (json::is(value, Type::array)) return value.count_elements().value() == 0;
  return json::is(value, Type::null) || json::token_of(value) == R"("")";
}

struct Reading {
  Completion& said;
  Endpoint endpoint;

  /// A reply, an event, or what an event wraps.
  void reply(Value& object, bool outermost) {
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      if (is_empty(value)) return;
      if (key == "error") said.finish = Finish::other;
      if (key == "model" && said.model.empty()) text(value, said.model);
      if (key == "citations" || key == "stop_sequence") said.is_whole = false;
      if (outermost && (key == "message" || key == "response")) return reply(value, false);
      if (endpoint == Endpoint::responses) {
        if (key == "status" && json::token_of(value) == R"("completed")") stopped(Finish::stop);
      } else if (endpoint == Endpoint::messages) {
        anthropic_member(key, value, outermost);
      } else if (key == "choices") {
        json::for_each_item(value, [&](Value& item) { choice(item); });
      }
    });
  }

  void anthropic_member(std::string_view key, Value& value, bool outermost) {
    if (key == "stop_reason") stopped(finish_of(json::raw_string(value)));
    if (key == "content") json::for_each_item(value, [&](Value& item) { block(item); });
    if (key == "content_block") block(value);
    if (key == "delta" && outermost) reply(value, false);
    if (key == "text") text(value, said.text);
    if (key == "citation") said.is_whole = false;
  }

  void block(Value& object) {
    said.is_whole &= said.text.empty();
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      if (key == "text") return text(value, said.text);
      said.is_whole &= key == "type" ? json::token_of(value) == R"("text")" : is_empty(value);
    });
  }

  void choice(Value& object) {
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      if (is_empty(value)) return;
      if (key == "logprobs" || (key == "index" && json::token_of(value) != "0")) said.is_whole = false;
      if (key == "finish_reason") stopped(finish_of(json::raw_string(value)));
      if (key == "message" || key == "delta") message(value);
    });
  }

  void message(Value& object) {
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      if (key == "role" || is_empty(value)) return;
      if (key == "content") return text(value, said.text);
      if (key == "reasoning_content") return text(value, said.reasoning);
      if (key != "tool_calls") return void(said.is_whole = false);
      std::size_t place = 0;
      json::for_each_item(value, [&](Value& item) { call(item, place++); });
    });
  }

  /// In a stream, a call comes in pieces that share an index.
  void call(Value& object, std::size_t index) {
    Completion::Call piece;
    call_members(object, piece, index, true);
    if (index > said.calls.size() || index >= calls_max) return void(said.is_whole = false);
    if (index == said.calls.size()) return said.calls.push_back(std::move(piece));
    auto& known = said.calls[index];
    said.is_whole &= piece.id.empty() && piece.name.empty();
    known.arguments.append(piece.arguments.view());
  }

  void call_members(Value& object, Completion::Call& piece, std::size_t& index, bool outermost) {
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      if (is_empty(value)) return;
      if (key == "index") return void(index = value.get_uint64());
      if (key == "function" && outermost) return call_members(value, piece, index, false);
      if (key == "id") return text(value, piece.id);
      if (key == "name") return text(value, piece.name);
      if (key == "arguments") return text(value, piece.arguments);
      said.is_whole &= key == "type";
    });
  }

  void text(Value& value, Buffer& out) {
    if (json::is(value, Type::string)) return out.append(json::raw_string(value));
    said.is_whole = false;
  }
  void stopped(Finish finish) { said.finish = std::max(said.finish, finish); }
};

class Writing {
 public:
  Writing(Buffer& out, const Completion& said, const Envelope& envelope) : out_(out), said_(said), about_(envelope) {}

  void chat(Form form) {
    const std::string_view finish = said_.finish == Finish::length  ? "length"
                                    : said_.finish == Finish::tools ? "tool_calls"
                                                                    : "stop";
    if (form == Form::whole) {
      chat_head("", "chat.completion");
      put(R"([{"index":0,"message":)");
      chat_message(false);
      put(R"(,"logprobs":null,"finish_reason":")", finish, R"("}])");
      return chat_usage("}");
    }
    chat_head("data: ", "chat.completion.chunk");
    put(R"([{"index":0,"delta":)");
    chat_message(true);
    put(R"(,"finish_reason":null}]})", "\n\n");
    chat_head("data: ", "chat.completion.chunk");
    put(R"([{"index":0,"delta":{},"finish_reason":")", finish, "\"}]}\n\n");
    if (form == Form::stream_with_usage) {
      chat_head("data: ", "chat.completion.chunk");
      put("[]");
      chat_usage("}\n\n");
    }
    put("data: [DONE]\n\n");
  }

  void messages(Form form) {
    const std::string_view finish = said_.finish == Finish::length ? "max_tokens" : "end_turn";
    if (form != Form::whole) event("message_start", R"(,"message":)");
    put(R"({"id":"msg_)", about_.id, R"(","type":"message","role":"assistant","model":")", said_.model.view(),
        R"(","usage":{"input_tokens":)", about_.usage.input, R"(,"output_tokens":)", about_.usage.output,
        R"(},"stop_sequence":null,"stop_reason":)");
    if (form == Form::whole) {
      return put("\"", finish, R"(","content":[{"type":"text","text":")", said_.text.view(), R"("}]})");
    }
    put(R"(null,"content":[]}})", "\n\n");
    event("content_block_start", R"(,"index":0,"content_block":{"type":"text","text":""}})", "\n\n");
    event("content_block_delta", R"(,"index":0,"delta":{"type":"text_delta","text":")", said_.text.view(), "\"}}\n\n");
    event("content_block_stop", ",\"index\":0}\n\n");
    event("message_delta", R"(,"delta":{"stop_sequence":null,"stop_reason":")", finish,
          R"("},"usage":{"output_tokens":)", about_.usage.output, "}}\n\n");
    event("message_stop", "}\n\n");
  }

 private:
  void put_one(std::string_view text) { out_.append(text); }
  void put_one(std::uint64_t number) { out_.append(fmt::format_int{number}.c_str()); }
  template <class... Pieces>
  void put(const Pieces&... pieces) {
    (put_one(pieces), ...);
  }
  template <class... Pieces>
  void event(std::string_view type, const Pieces&... rest) {
    put("event: ", type, "\ndata: {\"type\":\"", type, "\"", rest...);
  }

  void chat_head(std::string_view before, std::string_view object) {
    put(before, R"({"id":"chatcmpl-)", about_.id, R"(","object":")", object, R"(","created":)", about_.created_s,
        R"(,"model":")", said_.model.view(), R"(","choices":)");
  }

  void chat_message(bool numbered) {
    put(R"({"role":"assistant","content":)");
    said_.text.empty() && !said_.calls.empty() ? put("null") : put("\"", said_.text.view(), "\"");
    if (!said_.reasoning.empty()) put(R"(,"reasoning_content":")", said_.reasoning.view(), "\"");
    for (std::size_t i = 0; i < said_.calls.size(); ++i) {
      const auto& call = said_.calls[i];
      i == 0 ? put(R"(,"tool_calls":[{)") : put(",{");
      if (numbered) put(R"("index":)", i, ",");
      put(R"("id":")", call.id.view(), R"(","type":"function","function":{"name":")", call.name.view(),
          R"(","arguments":")", call.arguments.view(), R"("}})");
    }
    said_.calls.empty() ? put("}") : put("]}");
  }

  void chat_usage(std::string_view after) {
    const Usage& usage = about_.usage;
    put(R"(,"usage":{"prompt_tokens":)", usage.input, R"(,"completion_tokens":)", usage.output, R"(,"total_tokens":)",
        usage.input + usage.output, "}", after);
  }

  Buffer& out_;
  const Completion& said_;
  const Envelope& about_;
};

}  // namespace

void Completion::read(Endpoint endpoint, std::string_view json) {
  if (json.empty() || json.starts_with("[DONE]")) return;
  is_whole &= facts_of(endpoint).prompt_field == "messages";
  try {
    json::Document document{json};
    Value root = document.root();
    Reading{*this, endpoint}.reply(root, true);
  } catch (const simdjson::simdjson_error&) {
    finish = Finish::other;
  }
}

void append_completion(Buffer& out, Endpoint endpoint, Form form, const Completion& said, const Envelope& envelope) {
  Writing writing{out, said, envelope};
  endpoint == Endpoint::messages ? writing.messages(form) : writing.chat(form);
}

}  // namespace linegate::dialect
