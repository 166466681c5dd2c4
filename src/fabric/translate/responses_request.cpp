#include <algorithm>

#include "fabric/translate/conversation.hpp"

namespace linegate::translate {
namespace {

using Kind = Part::Kind;

void read_part(Conversation& into, Role role, const Node& part) {
  const auto type = required(part, "type");
  if (part["file_id"]) refuse("content that is named by", "file_id");
  if (is_any(type, {"input_text", "output_text", "text", "refusal"})) {
    into.parts.push_back({.role = role, .text = required(part, type == "refusal" ? "refusal" : "text")});
  } else if (type == "input_image") {
    into.parts.push_back(media_at(role, Kind::image, required(part, "image_url"), part["detail"].raw()));
  } else if (type == "input_file") {
    const auto url = required(part, part["file_url"] ? "file_url" : "file_data");
    into.parts.push_back(media_at(role, Kind::file, url, part["filename"].raw()));
  } else {
    refuse("content of type", type);
  }
}

void read_tools(Conversation& into, const Node& tools, std::string_view group) {
  for (const Node& tool : list(tools)) {
    const auto type = required(tool, "type");
    if (type == "namespace" && group.empty()) {
      read_tools(into, tool["tools"], required(tool, "name"));
      continue;
    }
    if (type != "function" && type != "custom") refuse("a tool of type", type);
    into.tools.push_back({.name = required(tool, "name"),
                          .group = group,
                          .description = tool["description"].raw(),
                          .schema = &tool["parameters"],
                          .grammar = tool["format"]["definition"].raw(),
                          .strict = !tool["strict"].is_blank(),
                          .freeform = type == "custom"});
  }
}

void read_item(Conversation& into, Role, const Node& item) {
  const auto type = item["type"] ? item["type"].raw() : "message";
  if (type == "message") {
    read_content(into, openai_role(item), item["content"], read_part);
  } else if (type == "function_call" || type == "custom_tool_call") {
    const bool freeform = type == "custom_tool_call";
    into.parts.push_back({Role::assistant, freeform ? Kind::freeform_call : Kind::call,
                          required(item, freeform ? "input" : "arguments"), required(item, "call_id"),
                          required(item, "name"), item["namespace"].raw()});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    into.parts.push_back({.role = Role::tool, .kind = Kind::result, .id = required(item, "call_id")});
    read_content(into, Role::tool, item["output"], read_part);
  } else if (type == "reasoning") {
    for (const Node& part : list(item["content"])) {
      into.parts.push_back({Role::assistant, Kind::reasoning, part["text"].raw()});
    }
  } else if (type == "additional_tools") {
    read_tools(into, item["tools"], {});
  } else {
    refuse("an input item of type", type);
  }
}

void write_content(Buffer& out, Parts message) {
  if (std::ranges::none_of(message, &Part::is_media)) return put_joined(out, message, Kind::text);
  put(out, "[");
  for (const Part& part : message) {
    if (part.kind == Kind::failed_result) put_next(out, R"({"type":"input_text","text":"Error:"})");
    if (part.kind == Kind::text) put_next(out, R"({"type":"input_text","text":")", part.text, "\"}");
    if (!part.is_media()) continue;
    if (part.kind == Kind::image) {
      put_next(out, R"({"type":"input_image","detail":")", part.name.empty() ? "auto" : part.name,
               R"(","image_url":")");
    } else if (part.media_type.empty()) {
      put_next(out, R"({"type":"input_file","file_url":")");
    } else {
      put_next(out, R"({"type":"input_file","filename":")", part.name.empty() ? "document.pdf" : part.name,
               R"(","file_data":")");
    }
    put_url(out, part);
    put(out, "\"}");
  }
  put(out, "]");
}

void write_items(Buffer& out, Parts message) {
  const Role role = message[0].role;
  if (role != Role::assistant || has(message, Kind::text)) {
    if (role == Role::tool) {
      put_next(out, R"({"type":"function_call_output","call_id":")", message[0].id, R"(","output":)");
    } else {
      const auto* name = role == Role::system ? "system" : role == Role::user ? "user" : "assistant";
      put_next(out, R"({"role":")", name, R"(","content":)");
    }
    write_content(out, message);
    put(out, "}");
  }
  for (const Part& call : message) {
    if (!call.is_call()) continue;
    put_next(out, R"({"type":"function_call","call_id":")", call.id, R"(","name":")", call.name, R"(","arguments":)");
    put_arguments(out, call);
    put(out, "}");
  }
}

}  // namespace

void read_responses(Conversation& into, const Node& body) {
  sort_members(into, body,
               {"input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning", "include",
                "truncation", "max_tool_calls", "context_management", "client_metadata"},
               {"previous_response_id", "conversation", "prompt", "background", "top_logprobs", "moderation"});
  for (const Node& wanted : list(body["include"])) {
    if (wanted.raw() == "message.output_text.logprobs") refuse("logprobs");
  }
  read_content(into, Role::system, body["instructions"], read_item);
  read_tools(into, body["tools"], {});
  read_content(into, Role::user, body["input"], read_item);
  read_openai_choice(into, body, body["tool_choice"]);
  read_openai_format(into, body["text"]["format"], body["text"]["format"]);
  into.effort = body["reasoning"]["effort"].raw();
}

void write_responses(Buffer& out, const Conversation& conversation) {
  if (conversation.prefilled) refuse("a last message from the assistant");
  if (!conversation.stop->is_blank()) refuse("the field", conversation.stop->key());
  put_next(out, R"("store":false,"input":[)");
  for (Parts rest = conversation.parts; !rest.empty();) write_items(out, take_message(rest));
  put(out, "]");

  if (!conversation.tools.empty()) {
    put(out, R"(,"tools":[)");
    for (const Tool& tool : conversation.tools) {
      // Here, unlike elsewhere, a tool is strict unless it says otherwise.
      put_next(out, R"({"type":"function")", tool.strict ? "" : R"(,"strict":false)");
      put_tool(out, tool, "parameters");
      put(out, "}");
    }
    put(out, "]");
    put_openai_choice(out, conversation, R"({"type":"function","name":")", "\"}");
  }
  if (conversation.format == Conversation::Format::object) put(out, R"(,"text":{"format":{"type":"json_object"}})");
  if (conversation.format == Conversation::Format::schema) {
    put(out, R"(,"text":{"format":{"type":"json_schema")");
    put_openai_schema(out, conversation);
    put(out, "}}");
  }
  if (!conversation.effort.empty()) put(out, R"(,"reasoning":{"effort":")", conversation.effort, "\"}");
}

}  // namespace linegate::translate
