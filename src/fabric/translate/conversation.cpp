#include "fabric/translate/conversation.hpp"

#include <algorithm>
#include <array>

#include "fabric/dialect/json_text.hpp"

namespace linegate::translate {

using Kind = Part::Kind;
using Choice = Conversation::Choice;

void refuse(std::string_view what, std::string_view name) {
  const bool keyword =
      name.size() <= 48 && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos;
  throw Untranslatable{keyword && !name.empty() ? fmt::format("{} \"{}\"", what, name) : std::string{what}};
}

std::string_view required(const Node& object, std::string_view key) {
  if (!object[key].is_string()) refuse("an item that lacks the string", key);
  return object[key].raw();
}

const Node& list(const Node& value) {
  if (value && !value.is_array()) refuse("anything but an array in", value.key());
  return value;
}

Part media_at(Role role, Kind kind, std::string_view url, std::string_view name) {
  Part part{.role = role, .kind = kind, .text = url, .name = name};
  constexpr std::string_view scheme = "data:";
  constexpr std::string_view coding = ";base64,";
  if (const auto at = url.substr(0, 256).find(coding); url.starts_with(scheme) && at != std::string_view::npos) {
    part.media_type = url.substr(scheme.size(), at - scheme.size());
    if (!part.media_type.empty()) part.text = url.substr(at + coding.size());
  }
  return part;
}

void sort_members(Conversation& into, const Node& body, std::initializer_list<std::string_view> handled,
                  std::initializer_list<std::string_view> refused) {
  if (body["stop"] && body["stop_sequences"]) refuse("both stop and", "stop_sequences");
  for (const Node& member : body) {
    Buffer storage;
    const std::string_view key = dialect::unescaped(member.key(), storage);
    if (key != member.key()) refuse("escapes in the name of the field", key);
    // The first row is written from the request's facts. The second changes cost, speed or records, and no answer.
    if (is_any(key, {"model", "n", "max_tokens", "max_completion_tokens", "max_output_tokens", "stream_options"}) ||
        is_any(key, {"metadata", "user", "safety_identifier", "store", "service_tier", "prompt_cache_key",
                     "prompt_cache_options", "prompt_cache_retention", "cache_control"}) ||
        is_any(key, handled) || !member) {
      continue;
    }
    if (!is_any(key, refused)) {
      into.others.push_back(&member);
    } else if (!member.is_blank()) {
      refuse("the field", key);
    }
  }
}

Role openai_role(const Node& message) {
  const auto role = required(message, "role");
  if (role == "system" || role == "developer") return Role::system;
  if (role == "user") return Role::user;
  if (role == "assistant") return Role::assistant;
  refuse("the role", role);
}

void read_openai_choice(Conversation& into, const Node& body, const Node& named) {
  into.one_call_at_a_time = body["parallel_tool_calls"].json() == "false";
  const Node& choice = body["tool_choice"];
  if (!choice) return;
  const auto word = choice.is_string() ? choice.raw() : choice["type"].raw();
  if (choice.is_object() && is_any(word, {"function", "custom"})) {
    into.choice = Choice::named;
    into.chosen = {.name = required(named, "name"), .group = named["namespace"].raw()};
  } else if (is_any(word, {"auto", "none", "required"})) {
    into.choice = word == "auto" ? Choice::automatic : word == "none" ? Choice::none : Choice::required;
  } else {
    refuse("the tool choice", word);
  }
}

void read_openai_format(Conversation& into, const Node& format, const Node& terms) {
  const auto type = format["type"].raw();
  if (!format || type == "text") return;
  if (!is_any(type, {"json_object", "json_schema"})) refuse("the format", type);
  into.format = type == "json_object" ? Conversation::Format::object : Conversation::Format::schema;
  into.format_terms = &terms;
  into.strict_format = !terms["strict"].is_blank();
}

Parts take_message(Parts& rest) noexcept {
  std::size_t count = 1;
  while (count < rest.size() && rest[count].role == rest[0].role && !rest[count].is_result()) ++count;
  return std::exchange(rest, rest.subspan(count)).first(count);
}

bool has(Parts parts, Kind kind) noexcept { return std::ranges::find(parts, kind, &Part::kind) != parts.end(); }

void put_joined(Buffer& out, Parts parts, Kind kind) {
  put(out, has(parts, Kind::failed_result) ? "\"Error: " : "\"");
  std::string_view gap;
  for (const Part& part : parts) {
    if (part.kind == kind && !part.text.empty()) put(out, std::exchange(gap, "\\n\\n"), part.text);
  }
  put(out, "\"");
}

void put_url(Buffer& out, const Part& media) {
  if (!media.media_type.empty()) put(out, "data:", media.media_type, ";base64,");
  put(out, media.text);
}

void put_arguments(Buffer& out, const Part& call) {
  put(out, call.kind == Kind::freeform_call ? R"("{\"input\":\")" : "\"");
  call.kind == Kind::call ? put(out, call.text.empty() ? "{}" : call.text) : dialect::append_escaped(out, call.text);
  put(out, call.kind == Kind::freeform_call ? R"(\"}")" : "\"");
}

void put_tool_name(Buffer& out, std::string_view group, std::string_view name) {
  put(out, group, group.empty() || group.ends_with("__") ? "" : "__", name);
}

void put_tool(Buffer& out, const Tool& tool, std::string_view schema_key) {
  put_next(out, R"("name":")");
  put_tool_name(out, tool.group, tool.name);
  put(out, "\"");
  if (!tool.description.empty() || !tool.grammar.empty() || *tool.examples) {
    put(out, R"(,"description":")", tool.description);
    if (!tool.grammar.empty()) put(out, R"(\n\nThe input must follow this grammar:\n)", tool.grammar);
    if (*tool.examples) {
      put(out, R"(\n\nExample inputs: )");
      dialect::append_escaped(out, tool.examples->json());
    }
    put(out, "\"");
  }
  put(out, ",\"", schema_key, "\":");
  if (tool.freeform) {
    put(out, R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})");
  } else {
    put(out, tool.schema->is_blank() ? R"({"type":"object","properties":{}})" : tool.schema->json());
  }
  if (tool.strict) put(out, R"(,"strict":true)");
}

void put_openai_schema(Buffer& out, const Conversation& conversation) {
  const Node& terms = *conversation.format_terms;
  put_next(out, R"("name":")", terms["name"] ? terms["name"].raw() : "output", "\"");
  put_member(out, "description", terms["description"]);
  put_member(out, "schema", terms["schema"]);
  if (conversation.strict_format) put(out, R"(,"strict":true)");
}

void put_openai_choice(Buffer& out, const Conversation& conversation, std::string_view named_opening,
                       std::string_view named_closing) {
  if (conversation.one_call_at_a_time) put(out, R"(,"parallel_tool_calls":false)");
  if (conversation.choice == Choice::unsaid) return;
  put(out, R"(,"tool_choice":)");
  if (conversation.choice != Choice::named) {
    constexpr std::array<std::string_view, 4> words{"", R"("auto")", R"("none")", R"("required")"};
    return put(out, words[static_cast<std::size_t>(conversation.choice)]);
  }
  put(out, named_opening);
  put_tool_name(out, conversation.chosen.group, conversation.chosen.name);
  put(out, named_closing);
}

}  // namespace linegate::translate
