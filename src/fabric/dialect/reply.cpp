#include "fabric/dialect/reply.hpp"

#include <algorithm>

#include "fabric/dialect/json.hpp"

namespace linegate::dialect {
namespace {

using json::Type;
using json::Value;

constexpr std::size_t id_bytes_max = 512;
constexpr std::size_t stored_ids_max = 4096;
constexpr int depth_max = 8;  // Generated text lies no deeper.
constexpr std::uint64_t bytes_a_token = 4;

bool holds_generated_text(std::string_view key) noexcept {
  return key == "content" || key == "text" || key == "delta" || key == "arguments" || key == "partial_json" ||
         key == "reasoning_content" || key == "reasoning" || key == "thinking" || key == "refusal";
}

/// The value of the first or last member called `key` whose value starts with `opening`, and all that follows it.
/// A quote inside a string is escaped, so text cannot pass for a member.
std::string_view find_member(std::string_view text, std::string_view key, char opening, bool last) {
  for (auto at = last ? text.rfind(key) : text.find(key); at != std::string_view::npos && at > 0;
       at = last ? text.rfind(key, at - 1) : text.find(key, at + 1)) {
    const auto value = text.find_first_not_of(": \t\r\n", at + key.size());
    if (text[at - 1] != '\\' && value != std::string_view::npos && text[value] == opening) return text.substr(value);
  }
  return {};
}

}  // namespace

/// One walk over an event or a whole reply. Every dialect's shapes are read by the same rules.
struct ReplyReader::Pass {
  ReplyReader& reader;
  bool counts_text = true;
  std::string_view type;
  std::uint64_t text_bytes = 0;
  bool has_usage = false;
  bool has_choice = false;

  bool run(std::string_view text) {
    try {
      json::Document document{text};
      Value root = document.root();
      reply(root, true);
      return true;
    } catch (const simdjson::simdjson_error&) {
      return false;
    }
  }

  /// An event, a reply, or the reply that an event wraps.
  void reply(Value& object, bool outermost) {
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      const Type kind = value.type();
      if (kind == Type::string) {
        if (key == "type" && outermost) type = json::raw_string(value);
        if (key == "delta") text_bytes += json::raw_string(value).size();
        if (key == "id") stored(value);
        if (key == "error" && outermost) reader.failed_ = true;
      } else if (kind == Type::object) {
        if (key == "usage") usage(value);
        if (key == "delta") generated(value, 0);
        if (key == "error" && outermost) reader.failed_ = true;
        if (outermost && (key == "message" || key == "response" || key == "item")) reply(value, false);
      } else if (kind == Type::array && (key == "choices" || key == "output" || (key == "content" && outermost))) {
        json::for_each_item(value, [&](Value& item) {
          has_choice = true;
          if (counts_text || key == "output") generated(item, 0);
        });
      }
    });
  }

  void generated(Value& value, int depth) {
    if (depth > depth_max) return;
    if (json::is(value, Type::array)) return json::for_each_item(value, [&](Value& in) { generated(in, depth + 1); });
    if (!json::is(value, Type::object)) return;
    json::for_each_member(value, [&](std::string_view key, Value& inner) {
      if (!json::is(inner, Type::string)) return generated(inner, depth + 1);
      if (holds_generated_text(key)) {
        text_bytes += json::raw_string(inner).size();
      } else if (depth == 0 && (key == "finish_reason" || key == "stop_reason")) {
        reader.finished_ |= !json::raw_string(inner).empty();
      } else if (depth == 0 && key == "id") {
        stored(inner);
      }
    });
  }

  void stored(Value& value) {
    auto& ids = reader.stored_ids_;
    if (reader.endpoint_ != Endpoint::responses || ids.size() == stored_ids_max) return;
    const auto id = json::raw_string(value);
    if (id.size() <= id_bytes_max && std::ranges::find(ids, id) == ids.end()) ids.emplace_back(id);
  }

  /// Counts are totals so far, so each replaces the one before.
  void usage(Value& object) {
    json::for_each_member(object, [&](std::string_view key, Value& value) {
      if (json::is(value, Type::object) && (key == "prompt_tokens_details" || key == "input_tokens_details")) {
        return json::for_each_member(value, [&](std::string_view name, Value& detail) { count(name, detail); });
      }
      count(key, value);
    });
  }

  void count(std::string_view key, Value& value) {
    double number = 0;
    if (value.get_double().get(number) != simdjson::SUCCESS || number < 0) return;
    const auto tokens = static_cast<std::uint64_t>(std::min(number, 0x1p31));
    has_usage = true;
    if (key == "prompt_tokens" || key == "input_tokens") reader.input_ = tokens;
    if (key == "completion_tokens" || key == "output_tokens") reader.output_ = tokens;
    if (key == "cached_tokens" || key == "cache_read_input_tokens") reader.cached_input_ = tokens;
    if (key == "cache_creation_input_tokens") reader.cache_write_ = tokens;
  }
};

ReplyReader::Event ReplyReader::read_event(std::string_view data) {
  if (data.empty()) return Event::ordinary;
  Pass pass{*this};
  const bool done = data.starts_with("[DONE]");
  if (!done && !pass.run(data)) return Event::unreadable;

  // Most engines send a token an event; a longer piece holds several. Responses repeat their text in other events.
  if (pass.text_bytes > 0 && (endpoint_ != Endpoint::responses || pass.type.ends_with(".delta"))) {
    output_seen_ += pass.text_bytes <= 3 * bytes_a_token ? 1 : pass.text_bytes / bytes_a_token;
  }
  failed_ |= pass.type == "error" || pass.type == "response.failed";
  const bool last = done || pass.type == "message_stop" || pass.type == "response.completed" ||
                    pass.type == "response.incomplete" || pass.type == "response.failed";
  finished_ |= last && !failed_;
  // Anthropic's first count of the output is a placeholder.
  if (pass.has_usage) usage_is_final_ = pass.type != "message_start" && (finished_ || !pass.has_choice || last);
  if (last && !failed_ && endpoint_ != Endpoint::messages) usage_is_final_ = true;
  if (last) return Event::last;
  return pass.has_usage && !pass.has_choice && pass.type.empty() && !failed_ ? Event::only_usage : Event::ordinary;
}

bool ReplyReader::read_whole(std::string_view body) {
  finished_ = usage_is_final_ = true;
  if (Pass{*this, false}.run(body) && output_) return true;
  Pass counting{*this};
  const bool readable = counting.run(body);
  output_seen_ = ((readable ? counting.text_bytes : body.size()) + bytes_a_token - 1) / bytes_a_token;
  return readable;
}

void ReplyReader::read_start(std::string_view start) {
  if (endpoint_ != Endpoint::responses) return;
  const auto id = find_member(start, "\"id\"", '"', false).substr(0, id_bytes_max);
  if (!id.empty()) stored_ids_.emplace_back(id.substr(1, id.find('"', 1) - 1));
}

void ReplyReader::read_past(std::uint64_t size) noexcept { output_seen_ = size / bytes_a_token; }

void ReplyReader::read_end(std::string_view end, std::uint64_t size) {
  finished_ = usage_is_final_ = true;
  read_past(size);
  // Wrapped in a brace, the last member and what follows it parse as far as is needed.
  Buffer wrapped;
  wrapped.append("{\"usage\":");
  wrapped.append(find_member(end, "\"usage\"", '{', true));
  Pass{*this, false}.run(wrapped.view());
}

Usage ReplyReader::usage(std::uint64_t input_estimate) const noexcept {
  const bool generates = facts_of(endpoint_).generates;
  const bool output_known = !generates || (output_ && usage_is_final_);
  Usage usage{.input = input_.value_or(input_estimate), .estimated = !input_ || !output_known};
  // Anthropic counts cached input beside the rest, and OpenAI within it.
  if (facts_of(endpoint_).dialect == Dialect::anthropic) usage.input += cached_input_ + cache_write_;
  usage.cached_input = std::min(cached_input_, usage.input);
  usage.cache_write = std::min(cache_write_, usage.input - usage.cached_input);
  if (generates) usage.output = output_known ? *output_ : std::max(output_.value_or(0), output_seen_);
  return usage;
}

}  // namespace linegate::dialect
