#include "fabric/translate/translation.hpp"

#include "fabric/dialect/json_text.hpp"
#include "fabric/translate/conversation.hpp"
#include "fabric/translate/reply.hpp"

namespace linegate::translate {
namespace {

using dialect::Endpoint;

// The echo stays in memory for as long as the reply takes, so a larger member is left out of it.
constexpr std::size_t echoed_bytes_max = 4096;

void remember_for_responses(Asked& asked, const Conversation& conversation, const Node& body) {
  constexpr std::pair<std::string_view, std::string_view> echoed[] = {
      {"instructions", "null"}, {"tools", "[]"},      {"tool_choice", "\"auto\""},   {"parallel_tool_calls", "true"},
      {"temperature", "null"},  {"top_p", "null"},    {"max_output_tokens", "null"}, {"metadata", "{}"},
      {"text", "null"},         {"reasoning", "null"}};
  for (const auto& [key, usual] : echoed) {
    put(asked.echo, "\"", key, "\":");
    body[key] && body[key].json().size() <= echoed_bytes_max ? put(asked.echo, body[key]) : put(asked.echo, usual);
    put(asked.echo, ",");
  }
  for (const Tool& tool : conversation.tools) {
    if (!tool.freeform && tool.group.empty()) continue;
    put(asked.renamed, asked.renamed.empty() ? "{\"" : ",\"");
    put_tool_name(asked.renamed, tool.group, tool.name);
    put(asked.renamed, R"(":{"name":")", tool.name, tool.freeform ? R"(","freeform":true)" : "\"");
    tool.group.empty() ? put(asked.renamed, "}") : put(asked.renamed, R"(,"namespace":")", tool.group, "\"}");
  }
  if (!asked.renamed.empty()) put(asked.renamed, "}");
}

void remember_prefill(Asked& asked, Parts rest) {
  Parts last;
  while (!rest.empty()) last = take_message(rest);
  Buffer quoted;
  put_joined(quoted, last, Part::Kind::text);
  Buffer storage;
  const std::string_view text = dialect::unescaped(quoted.view().substr(1, quoted.size() - 2), storage);
  asked.prefill.append(text.substr(0, echoed_bytes_max / 2));
  asked.prefill_bytes = text.size();
}

void check(const Conversation& conversation, const dialect::RequestFacts& facts) {
  if (facts.choices > 1) refuse("more than one choice in", "n");
  if (conversation.parts.empty()) refuse("a request with no content");
  if (conversation.choice >= Conversation::Choice::required && conversation.tools.empty()) {
    refuse("a tool choice with no tools");
  }
  for (const Part& part : conversation.parts) {
    if (part.is_media() && (part.role == Role::system || part.role == Role::assistant)) {
      refuse("an image or a file in a message from the system or the assistant");
    }
  }
}

void write(Buffer& out, const Conversation& conversation, const dialect::RequestFacts& facts, const Terms& terms) {
  static_cast<void>(out.room(facts.body.size() + facts.body.size() / 16));
  put(out, R"({"model":")", terms.model, "\"");
  if (facts.output_limit || terms.endpoint == Endpoint::messages) {
    const auto* key = terms.endpoint == Endpoint::responses                               ? "max_output_tokens"
                      : terms.endpoint == Endpoint::chat && terms.completion_tokens_field ? "max_completion_tokens"
                                                                                          : "max_tokens";
    put(out, ",\"", key, "\":", facts.output_limit.value_or(terms.usual_limit));
  }
  (terms.endpoint == Endpoint::chat       ? write_chat
   : terms.endpoint == Endpoint::messages ? write_messages
                                          : write_responses)(out, conversation);
  for (const Node* other : conversation.others) put(out, ",\"", other->key(), "\":", other->json());
  put(out, "}");
}

}  // namespace

Expected<Translation> translate_request(const dialect::RequestFacts& facts, const Terms& terms) {
  const Tree tree{facts.body};
  if (!tree.root()) return failure("a body of more than {} JSON values", Tree::values_max);
  try {
    Conversation conversation;
    (facts.endpoint == Endpoint::chat       ? read_chat
     : facts.endpoint == Endpoint::messages ? read_messages
                                            : read_responses)(conversation, tree.root());
    check(conversation, facts);
    Translation made{.asked = {facts.endpoint, facts.stream, facts.asks_usage, conversation.shows_reasoning}};
    write(made.body, conversation, facts, terms);
    if (facts.endpoint == Endpoint::responses) remember_for_responses(made.asked, conversation, tree.root());
    if (conversation.prefilled) remember_prefill(made.asked, conversation.parts);
    return made;
  } catch (Untranslatable& thing) {
    return unexpected(std::move(thing.message));
  }
}

bool is_translated_id(std::string_view id) noexcept { return id.substr(0, 16).find(id_mark) != std::string_view::npos; }

}  // namespace linegate::translate
