#include <algorithm>

#include "fabric/translate/conversation.hpp"

namespace linegate::translate {
namespace {

using Kind = Part::Kind;

void read_part(Conversation& into, Role role, const Node& part) {
  const auto type = required(part, "type");
  if (type == "text" || type == "refusal") {
    into.parts.push_back({.role = role, .text = required(part, type)});
  } else if (type == "image_url") {
    into.parts.push_back(media_at(role, Kind::image, required(part[type], "url"), part[type]["detail"].raw()));
  } else if (type == "file") {
    into.parts.push_back(media_at(role, Kind::file, required(part[type], "file_data"), part[type]["filename"].raw()));
  } else {
    refuse("content of type", type);
  }
}

void read_message(Conversation& into, const Node& message) {
  if (message["role"].raw() == "tool") {
    into.parts.push_back({.role = Role::tool, .kind = Kind::result, .id = required(message, "tool_call_id")});
    return read_content(into, Role::tool, message["content"], read_part);
  }
  const Role role = openai_role(message);
  for (const std::string_view key : {"audio", "function_call"}) {
    if (message[key]) refuse("a message with", key);
  }
  // No other API names the speaker, so the text does.
  if (!message["name"].is_blank() && role == Role::user) into.parts.push_back({.text = message["name"].raw()});
  read_content(into, role, message["content"] ? message["content"] : message["refusal"], read_part);
  for (const Node& call : list(message["tool_calls"])) {
    if (!call["function"]) refuse("a tool call of type", call["type"].raw());
    into.parts.push_back({.role = Role::assistant,
                          .kind = Kind::call,
                          .text = required(call["function"], "arguments"),
                          .id = required(call, "id"),
                          .name = required(call["function"], "name")});
  }
}

void write_part(Buffer& out, const Part& part) {
  if (part.kind == Kind::text) return put_next(out, R"({"type":"text","text":")", part.text, "\"}");
  if (part.kind == Kind::file && part.media_type.empty()) refuse("a file given by its URL");
  put_next(out, part.kind == Kind::image ? R"({"type":"image_url","image_url":{"url":")"
                                         : R"({"type":"file","file":{"file_data":")");
  put_url(out, part);
  if (part.kind == Kind::file) put(out, R"(","filename":")", part.name.empty() ? "document.pdf" : part.name);
  if (part.kind == Kind::image && is_any(part.name, {"low", "high"})) put(out, R"(","detail":")", part.name);
  put(out, "\"}}");
}

void write_assistant(Buffer& out, Parts message) {
  const bool calls = std::ranges::any_of(message, &Part::is_call);
  put_next(out, R"({"role":"assistant","content":)");
  calls && !has(message, Kind::text) ? put(out, "null") : put_joined(out, message, Kind::text);
  if (has(message, Kind::reasoning)) {
    put(out, R"(,"reasoning_content":)");
    put_joined(out, message, Kind::reasoning);
  }
  if (calls) put(out, R"(,"tool_calls":[)");
  for (const Part& call : message) {
    if (!call.is_call()) continue;
    put_next(out, R"({"id":")", call.id, R"(","type":"function","function":{"name":")");
    put_tool_name(out, call.group, call.name);
    put(out, R"(","arguments":)");
    put_arguments(out, call);
    put(out, "}}");
  }
  put(out, calls ? "]}" : "}");
}

/// A tool's message holds only text, so the media in `results` go to the user's message that follows them.
void write_user(Buffer& out, Parts results, Parts message) {
  const bool returned = std::ranges::any_of(results, &Part::is_media);
  if (!returned && message.empty()) return;
  put_next(out, R"({"role":"user","content":)");
  if (!returned && std::ranges::none_of(message, &Part::is_media)) {
    put_joined(out, message, Kind::text);
    return put(out, "}");
  }
  put(out, "[");
  std::string_view id;
  for (const Part& part : results) {
    if (part.is_result()) id = part.id;
    if (!part.is_media()) continue;
    put_next(out, R"({"type":"text","text":"From tool call )", id, ":\"}");
    write_part(out, part);
  }
  for (const Part& part : message) write_part(out, part);
  put(out, "]}");
}

void write_turns(Buffer& out, Parts rest) {
  Parts results;
  while (!rest.empty()) {
    const Parts message = take_message(rest);
    const Role role = message[0].role;
    if (role != Role::tool) write_user(out, std::exchange(results, {}), role == Role::user ? message : Parts{});
    if (role == Role::assistant) write_assistant(out, message);
    if (role == Role::user || role == Role::assistant) continue;
    if (role == Role::tool) {
      results = {results.empty() ? message.data() : results.data(), message.data() + message.size()};
      put_next(out, R"({"role":"tool","tool_call_id":")", message[0].id, R"(","content":)");
    } else {
      put_next(out, R"({"role":"system","content":)");
    }
    put_joined(out, message, Kind::text);
    put(out, "}");
  }
  write_user(out, results, {});
}

}  // namespace

void read_chat(Conversation& into, const Node& body) {
  sort_members(into, body,
               {"messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort",
                "stop", "modalities", "prediction", "seed", "verbosity"},
               {"audio", "functions", "function_call", "frequency_penalty", "presence_penalty", "logit_bias",
                "logprobs", "top_logprobs", "moderation", "web_search_options"});
  for (const Node& message : body["messages"]) read_message(into, message);
  for (const Node& tool : list(body["tools"])) {
    const Node& function = tool["function"];
    if (!function) refuse("a tool of type", tool["type"].raw());
    into.tools.push_back({.name = required(function, "name"),
                          .description = function["description"].raw(),
                          .schema = &function["parameters"],
                          .strict = !function["strict"].is_blank()});
  }
  read_openai_choice(into, body, body["tool_choice"]["function"]);
  read_openai_format(into, body["response_format"], body["response_format"]["json_schema"]);
  into.effort = body["reasoning_effort"].raw();
  into.stop = &body["stop"];
}

void write_chat(Buffer& out, const Conversation& conversation) {
  put_next(out, R"("messages":[)");
  write_turns(out, conversation.parts);
  put(out, "]");
  // vLLM's words for it. llama-server goes on by itself, and OpenAI, which cannot, refuses them.
  if (conversation.prefilled) put(out, R"(,"continue_final_message":true,"add_generation_prompt":false)");

  if (!conversation.tools.empty()) {
    put(out, R"(,"tools":[)");
    for (const Tool& tool : conversation.tools) {
      put_next(out, R"({"type":"function","function":{)");
      put_tool(out, tool, "parameters");
      put(out, "}}");
    }
    put(out, "]");
    put_openai_choice(out, conversation, R"({"type":"function","function":{"name":")", "\"}}");
  }
  if (conversation.format == Conversation::Format::object) put(out, R"(,"response_format":{"type":"json_object"})");
  if (conversation.format == Conversation::Format::schema) {
    put(out, R"(,"response_format":{"type":"json_schema","json_schema":{)");
    put_openai_schema(out, conversation);
    put(out, "}}");
  }
  if (!conversation.effort.empty()) put(out, R"(,"reasoning_effort":")", conversation.effort, "\"");
  if (!conversation.stop->is_blank()) put_member(out, "stop", *conversation.stop);
}

}  // namespace linegate::translate
