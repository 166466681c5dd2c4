#include <algorithm>
#include <array>
#include <cctype>

#include "fabric/translate/conversation.hpp"

namespace linegate::translate {
namespace {

using Kind = Part::Kind;
using Choice = Conversation::Choice;

// In the order of `Choice`.
constexpr std::array<std::string_view, 5> choice_words{"auto", "auto", "none", "any", "tool"};

void read_block(Conversation& into, Role role, const Node& block);

void add_texts(Conversation& into, Role role, const Node& block, std::initializer_list<std::string_view> keys) {
  for (const auto key : keys) {
    if (block[key].is_string()) into.parts.push_back({.role = role, .text = block[key].raw()});
  }
}

void read_source(Conversation& into, Role role, Kind kind, const Node& source) {
  const auto type = required(source, "type");
  if (type == "url") return into.parts.push_back({.role = role, .kind = kind, .text = required(source, "url")});
  if (type == "content") return read_content(into, role, source["content"], read_block);
  if (type == "text") return into.parts.push_back({.role = role, .text = required(source, "data")});
  if (type != "base64") refuse("a source of type", type);
  into.parts.push_back(
      {.role = role, .kind = kind, .text = required(source, "data"), .media_type = required(source, "media_type")});
}

void read_block(Conversation& into, Role role, const Node& block) {
  const auto type = required(block, "type");
  if (!block["citations"]["enabled"].is_blank()) refuse("citations");
  if (type == "text") {
    into.parts.push_back({.role = role, .text = required(block, "text")});
  } else if (type == "image" || type == "document") {
    add_texts(into, role, block, {"title", "context"});
    read_source(into, role, type == "image" ? Kind::image : Kind::file, block["source"]);
  } else if (type == "search_result") {
    add_texts(into, role, block, {"title", "source"});
    read_content(into, role, block["content"], read_block);
  } else if (type == "tool_reference") {
    add_texts(into, role, block, {"tool_name"});
  } else if (type == "tool_use" && role == Role::assistant && block["input"].is_object()) {
    into.parts.push_back(
        {role, Kind::object_call, block["input"].json(), required(block, "id"), required(block, "name")});
  } else if (type == "tool_result" && role == Role::user) {
    const Kind kind = block["is_error"].is_blank() ? Kind::result : Kind::failed_result;
    into.parts.push_back({.role = Role::tool, .kind = kind, .id = required(block, "tool_use_id")});
    read_content(into, Role::tool, block["content"], read_block);
  } else if (is_any(type, {"thinking", "redacted_thinking"}) && role == Role::assistant) {
    // Signed reasoning is Claude's own, and of no use to another model.
    if (!block["signature"].is_blank() || block["thinking"].is_blank()) return;
    into.parts.push_back({role, Kind::reasoning, block["thinking"].raw()});
  } else {
    refuse("a content block of type", type);
  }
}

void read_message(Conversation& into, const Node& message) {
  const auto before = static_cast<std::ptrdiff_t>(into.parts.size());
  read_content(into, openai_role(message), message["content"], read_block);
  // Results must directly follow their calls.
  std::stable_partition(into.parts.begin() + before, into.parts.end(),
                        [](const Part& part) { return part.role == Role::tool; });
}

void read_tools(Conversation& into, const Node& body) {
  for (const Node& tool : list(body["tools"])) {
    if (tool["type"] && tool["type"].raw() != "custom") refuse("a tool of type", tool["type"].raw());
    into.tools.push_back({.name = required(tool, "name"),
                          .description = tool["description"].raw(),
                          .schema = &tool["input_schema"],
                          .examples = &tool["input_examples"],
                          .strict = !tool["strict"].is_blank()});
  }
  const Node& choice = body["tool_choice"];
  if (!choice) return;
  const auto* word = std::find(choice_words.begin() + 1, choice_words.end(), choice["type"].raw());
  if (word == choice_words.end()) refuse("the tool choice", choice["type"].raw());
  into.choice = static_cast<Choice>(word - choice_words.begin());
  if (into.choice == Choice::named) into.chosen.name = required(choice, "name");
  into.one_call_at_a_time = !choice["disable_parallel_tool_use"].is_blank();
}

/// Anthropic takes only letters, digits, "_" and "-" in an id, and other servers make ids such as "functions.f:0".
void put_id(Buffer& out, std::string_view id) {
  for (const char& c : id)
    put(out, std::isalnum(static_cast<unsigned char>(c)) || c == '-' ? std::string_view{&c, 1} : "_");
}

void write_block(Buffer& out, const Part& part) {
  // Anthropic refuses an empty text, and reasoning that it has not signed.
  if (part.kind == Kind::text && !part.text.empty()) put_next(out, R"({"type":"text","text":")", part.text, "\"}");
  if (part.is_media()) {
    put_next(out, R"({"type":")", part.kind == Kind::image ? "image" : "document", R"(","source":{"type":)");
    part.media_type.empty() ? put(out, R"("url","url":")")
                            : put(out, R"("base64","media_type":")", part.media_type, R"(","data":")");
    put(out, part.text, "\"}}");
  }
  if (!part.is_call()) return;
  put_next(out, R"({"type":"tool_use","id":")");
  put_id(out, part.id);
  put(out, R"(","name":")");
  put_tool_name(out, part.group, part.name);
  put(out, R"(","input":)");
  if (part.kind == Kind::freeform_call) {
    put(out, R"({"input":")", part.text, "\"}");
  } else if (!append_object_in(out, part.text)) {
    refuse("a tool call whose arguments are not a JSON object");
  }
  put(out, "}");
}

void write_result(Buffer& out, Parts result) {
  put_next(out, R"({"type":"tool_result","tool_use_id":")");
  put_id(out, result[0].id);
  put(out, R"(","content":)");
  if (std::ranges::none_of(result, &Part::is_media)) {
    put_joined(out, result, Kind::text);
    return put(out, "}");
  }
  put(out, "[");
  for (const Part& part : result) write_block(out, part);
  put(out, "]}");
}

void write_turns(Buffer& out, Parts rest) {
  const auto says_nothing = [](const Part& part) {
    return part.kind == Kind::reasoning || (part.kind == Kind::text && part.text.empty());
  };
  std::string_view open;
  while (!rest.empty()) {
    const Parts message = take_message(rest);
    if (message[0].role == Role::system || std::ranges::all_of(message, says_nothing)) continue;
    const std::string_view role = message[0].role == Role::assistant ? "assistant" : "user";
    if (role != open) put(out, open.empty() ? "" : "]},", R"({"role":")", role, R"(","content":[)");
    open = role;
    if (message[0].is_result()) {
      write_result(out, message);
    } else {
      for (const Part& part : message) write_block(out, part);
    }
  }
  if (!open.empty()) put(out, "]}");
}

void write_tools(Buffer& out, const Conversation& conversation) {
  put(out, R"(,"tools":[)");
  for (const Tool& tool : conversation.tools) {
    put_next(out, "{");
    put_tool(out, tool, "input_schema");
    put(out, "}");
  }
  put(out, "]");
  if (conversation.choice == Choice::unsaid && !conversation.one_call_at_a_time) return;
  put(out, R"(,"tool_choice":{"type":")", choice_words[static_cast<std::size_t>(conversation.choice)]);
  if (conversation.choice == Choice::named) {
    put(out, R"(","name":")");
    put_tool_name(out, conversation.chosen.group, conversation.chosen.name);
  }
  const bool serial = conversation.one_call_at_a_time && conversation.choice != Choice::none;
  put(out, serial ? R"(","disable_parallel_tool_use":true})" : "\"}");
}

}  // namespace

void read_messages(Conversation& into, const Node& body) {
  sort_members(into, body,
               {"messages", "system", "tools", "tool_choice", "stop_sequences", "thinking", "output_config",
                "output_format", "context_management", "speed", "diagnostics"},
               {"container", "mcp_servers", "inference_geo", "thread", "resumption", "compaction", "fallbacks"});
  read_content(into, Role::system, body["system"], read_block);
  for (const Node& message : body["messages"]) read_message(into, message);
  into.prefilled = !into.parts.empty() && into.parts.back().role == Role::assistant && !into.parts.back().is_call();
  read_tools(into, body);

  const Node& format = body["output_format"] ? body["output_format"] : body["output_config"]["format"];
  read_openai_format(into, format, format);
  into.strict_format = true;
  into.effort = body["output_config"]["effort"].raw();
  if (is_any(into.effort, {"xhigh", "max"})) into.effort = "high";
  into.shows_reasoning = body["thinking"] && body["thinking"]["type"].raw() != "disabled";
  into.stop = &body["stop_sequences"];
}

void write_messages(Buffer& out, const Conversation& conversation) {
  std::vector<Part> system;
  std::ranges::copy_if(conversation.parts, std::back_inserter(system),
                       [](const Part& part) { return part.role == Role::system && !part.text.empty(); });
  if (!system.empty()) {
    put_next(out, R"("system":)");
    put_joined(out, system, Kind::text);
  }
  put_next(out, R"("messages":[)");
  write_turns(out, conversation.parts);
  put(out, "]");
  if (!conversation.tools.empty()) write_tools(out, conversation);

  if (conversation.format == Conversation::Format::object) refuse("a JSON format with no schema");
  const auto effort = is_any(conversation.effort, {"none", "minimal"}) ? "low" : conversation.effort;
  if (conversation.format == Conversation::Format::schema || !effort.empty()) {
    put(out, R"(,"output_config":{)");
    if (!effort.empty()) put(out, R"("effort":")", effort, "\"");
    if (conversation.format == Conversation::Format::schema) {
      put_next(out, R"("format":{"type":"json_schema","schema":)", (*conversation.format_terms)["schema"], "}");
    }
    put(out, "}");
  }
  if (const Node& stop = *conversation.stop; !stop.is_blank()) {
    stop.is_array() ? put(out, R"(,"stop_sequences":)", stop) : put(out, R"(,"stop_sequences":[)", stop, "]");
  }
}

}  // namespace linegate::translate
