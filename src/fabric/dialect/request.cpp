#include "fabric/dialect/request.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "common/base/text.hpp"
#include "fabric/dialect/json.hpp"

namespace linegate::dialect {
namespace {

using json::Type;
using json::Value;

constexpr std::uint64_t choices_max = 1024;
constexpr std::size_t stored_ids_max = 4096;
constexpr std::uint64_t template_tokens_max = 64;  // What a chat template adds, beyond the JSON that it drops.
constexpr std::uint64_t image_tokens_max = 8192;
constexpr std::uint64_t image_tokens_likely = 1024;

enum class Field : std::uint8_t {
  model,
  prompt,
  stream,
  stream_options,
  limit,
  choices,
  previous,
  store,
  temperature,
  background,
  tools,
  reserved,
};

struct Watched {
  std::string_view key;
  Field field;
};

// The limits come first, in the order of `RequestFacts::limits`.
constexpr auto watched = std::to_array<Watched>({
    {"max_tokens", Field::limit},
    {"max_completion_tokens", Field::limit},
    {"max_output_tokens", Field::limit},
    {"n_predict", Field::limit},
    {"model", Field::model},
    {"messages", Field::prompt},
    {"prompt", Field::prompt},
    {"input", Field::prompt},
    {"stream", Field::stream},
    {"stream_options", Field::stream_options},
    {"n", Field::choices},
    {"best_of", Field::choices},
    {"n_cmpl", Field::choices},
    {"previous_response_id", Field::previous},
    {"conversation", Field::previous},
    {"store", Field::store},
    {"temperature", Field::temperature},
    {"background", Field::background},
    {"tools", Field::tools},
    // With these, one tenant could jump a shared engine's queue or reach another's cache, slot or adapter.
    {"priority", Field::reserved},
    {"cache_salt", Field::reserved},
    {"lora", Field::reserved},
    {"id_slot", Field::reserved},
    {"kv_transfer_params", Field::reserved},
});

struct Invalid {
  std::string message;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> text, Args&&... args) {
  throw Invalid{fmt::format(text, std::forward<Args>(args)...)};
}

/// simdjson checks a string's escapes only when it copies the string. In parsed JSON, every backslash is in one.
bool has_valid_escapes(std::string_view json) noexcept {
  const auto is_hex = [](unsigned char c) { return std::isxdigit(c) != 0; };
  for (auto at = json.find('\\'); at != std::string_view::npos; at = json.find('\\', at + 2)) {
    const char kind = json[at + 1];
    const bool simple = std::ranges::any_of(std::string_view{R"(n"\trbf/)"}, [&](char c) { return c == kind; });
    if (!simple && !(kind == 'u' && std::ranges::all_of(json.substr(at + 2, 4), is_hex))) return false;
  }
  return true;
}

/// Walks every value of one body. `depth` is that of the value in hand, the body's own being 1.
class Walk {
 public:
  explicit Walk(RequestFacts& facts) : facts_(facts), prompt_field_(facts_of(facts.endpoint).prompt_field) {}

  void body(Value& root) {
    std::uint32_t seen = 0;
    json::for_each_member(root, [&](std::string_view key, Value& value) {
      const auto entry = std::ranges::find_if(watched, [&](const Watched& w) { return same_letters(w.key, key); });
      if (entry == watched.end()) return skip(value, 2);
      // Some backends take the last of two, and some ignore letter case; we must read what they will.
      if (entry->key != key) refuse("Write the field \"{}\" in lower case.", entry->key);
      const auto index = static_cast<std::size_t>(entry - watched.begin());
      if (std::exchange(seen, seen | 1U << index) & 1U << index) refuse("The field \"{}\" is given twice.", entry->key);
      member(*entry, index, value);
    });
    if (!facts_.model.data()) refuse(R"(The field "model" is missing; use "auto", or a name from /v1/models.)");
    if (facts_.prompt.empty() && facts_.endpoint != Endpoint::responses)
      refuse("The field \"{}\" is missing.", prompt_field_);
    if (unlimited_) facts_.output_limit.reset();
  }

 private:
  void member(const Watched& entry, std::size_t index, Value& value) {
    if (entry.field == Field::limit) facts_.limits[index] = json::token_of(value);
    if (entry.field == Field::stream_options) facts_.stream_options = json::token_of(value);
    if (value.is_null()) return;
    switch (entry.field) {
      case Field::model:
        expect(value, Type::string, entry.key, "a string");
        facts_.model = json::raw_string(value);
        return;
      case Field::prompt:
        return entry.key == prompt_field_ ? prompt(value) : skip(value, 2);
      case Field::stream:
        facts_.stream = flag(value, entry.key);
        return;
      case Field::stream_options:
        return stream_options(value);
      case Field::limit:
        return limit(value, entry.key, index);
      case Field::choices:
        if (const auto count = whole(value, entry.key); count >= 1 && count <= choices_max) {
          facts_.choices = std::max(facts_.choices, static_cast<std::uint64_t>(count));
          return;
        }
        refuse("The field \"{}\" must be from 1 to {}.", entry.key, choices_max);
      case Field::previous:
        if (facts_.endpoint != Endpoint::responses) return skip(value, 2);
        expect(value, Type::string, entry.key, "an id");
        return stored(json::raw_string(value));
      case Field::temperature:
        if (!json::is(value, Type::number)) return skip(value, 2);
        facts_.greedy = value.get_double().value() == 0;
        return;
      case Field::store:
        facts_.stores = flag(value, entry.key);
        return;
      case Field::background:
        if (facts_.endpoint != Endpoint::responses) return skip(value, 2);
        if (flag(value, entry.key)) refuse("Background responses cannot be metered; stream the response instead.");
        return;
      case Field::tools:
        facts_.has_tools = true;
        return skip(value, 2);
      case Field::reserved:
        refuse("The field \"{}\" is reserved for the gate; remove it.", entry.key);
    }
  }

  static void expect(Value& value, Type type, std::string_view key, std::string_view what) {
    if (!json::is(value, type)) refuse("The field \"{}\" must be {}.", key, what);
  }
  static bool flag(Value& value, std::string_view key) {
    expect(value, Type::boolean, key, "true or false");
    return value.get_bool();
  }
  static double whole(Value& value, std::string_view key) {
    expect(value, Type::number, key, "a whole number");
    const double number = value.get_double();
    if (number != std::floor(number)) refuse("The field \"{}\" must be a whole number.", key);
    return number;
  }

  void limit(Value& value, std::string_view key, std::size_t index) {
    const double tokens = whole(value, key);
    if (tokens < -1) refuse("The field \"{}\" cannot be negative.", key);
    // Engines read 0 and -1 as no limit.
    unlimited_ |= tokens <= 0;
    // A field that this endpoint does not define may be ignored, so it can raise the bound but never be the only one.
    const bool binding = facts_.endpoint == Endpoint::responses ? index == 2
                         : facts_.endpoint == Endpoint::chat    ? index <= 1
                                                                : index == 0;
    largest_limit_ = std::max(largest_limit_, static_cast<std::uint64_t>(std::clamp(tokens, 0.0, 0x1p31)));
    if (binding || facts_.output_limit) facts_.output_limit = largest_limit_;
  }

  void stream_options(Value& value) {
    expect(value, Type::object, "stream_options", "an object");
    json::for_each_member(value, [&](std::string_view key, Value& option) {
      if (!same_letters(key, "include_usage")) return skip(option, 3);
      if (facts_.include_usage.data() || key != "include_usage") refuse("Give \"include_usage\" once, in lower case.");
      facts_.include_usage = json::token_of(option);
      facts_.asks_usage = !option.is_null() && flag(option, "include_usage");
    });
  }

  void prompt(Value& value) {
    facts_.prompt = facts_.body.substr(json::token_of(value).data() - facts_.body.data());
    if (prompt_field_ != "messages" && json::is(value, Type::string)) return plain_turn(value);
    expect(value, Type::array, prompt_field_, prompt_field_ == "messages" ? "an array" : "a string or an array");
    const bool conversation = prompt_field_ == "messages" || facts_.endpoint == Endpoint::responses;
    std::uint64_t items = 0;
    json::for_each_item(value, [&](Value& item) {
      // An array of numbers is one prompt, given as tokens.
      if (!json::is(item, Type::number)) ++items;
      if (conversation) return message(item);
      json::is(item, Type::string) ? plain_turn(item) : skip(item, 3);
    });
    if (prompt_field_ == "messages" && items == 0) refuse("The field \"messages\" needs at least one message.");
    if (!conversation) facts_.prompts = std::max<std::uint64_t>(items, 1);
  }

  void plain_turn(Value& value) {
    Turn turn;
    turn.add(json::raw_string(value));
    keep(turn);
  }
  void keep(const Turn& turn) {
    if (turn.count > 0) facts_.turns[facts_.turn_count++ % RequestFacts::turns_max] = turn;
  }
  void stored(std::string_view id) {
    if (facts_.stored_ids.size() == stored_ids_max) refuse("More than {} stored items are named.", stored_ids_max);
    facts_.stored_ids.push_back(id);
  }

  void message(Value& value) {
    if (!json::is(value, Type::object)) refuse("Each item of \"{}\" must be an object.", prompt_field_);
    Turn turn;
    Buffer storage;
    std::string_view id;
    bool from_user = false;
    bool is_reference = false;
    bool is_inline = false;
    json::for_each_member(value, [&](std::string_view key, Value& field) {
      if (key == "content") return content(field, turn, 4);
      if (!json::is(field, Type::string)) return skip(field, 4);
      const auto raw = json::raw_string(field);
      if (key == "role") from_user = unescaped(raw, storage) == "user";
      gives_tool_result_ |= key == "role" ? raw == "tool" : key == "type" && raw.ends_with("_call_output");
      if (key == "id" && id.data()) refuse("An item's \"id\" is given twice.");
      if (key == "id") id = raw;
      if (key == "type") {
        const auto type = unescaped(raw, storage);
        is_reference |= type == "item_reference";
        is_inline |= type != "reasoning";
      }
      is_inline |= key == "role" || (key == "encrypted_content" && !raw.empty());
    });
    // Text that comes with a tool's result is the agent's own note, and does not change the subject.
    if (std::exchange(gives_tool_result_, false)) {
      facts_.in_tool_loop = true;
    } else if (from_user) {
      facts_.in_tool_loop = false;
      keep(turn);
    }
    // A backend fills in an item that is only named, and bare reasoning, from what it stored for anyone with our key.
    if (facts_.endpoint == Endpoint::responses && id.data() && (is_reference || !is_inline)) stored(id);
  }

  void content(Value& value, Turn& turn, int depth) {
    if (json::is(value, Type::string)) return turn.add(json::raw_string(value));
    if (!json::is(value, Type::array) || depth >= json_depth_max - 1) return skip(value, depth);
    json::for_each_item(value, [&](Value& item) {
      json::is(item, Type::object) ? part(item, turn, depth + 1) : skip(item, depth + 1);
    });
  }

  void part(Value& value, Turn& turn, int depth) {
    const std::uint64_t before = string_bytes_;
    Buffer storage;
    std::string_view type;
    json::for_each_member(value, [&](std::string_view key, Value& field) {
      if (Turn tool_output; key == "content") return content(field, tool_output, depth + 1);
      if (key == "text" && json::is(field, Type::string)) return turn.add(json::raw_string(field));
      if (key != "type" || !json::is(field, Type::string)) return skip(field, depth + 1);
      type = unescaped(json::raw_string(field), storage);
    });
    if (type == "image_url" || type == "image" || type == "input_image") {
      ++facts_.images;
      facts_.image_bytes += std::exchange(string_bytes_, before) - before;
    }
    gives_tool_result_ |= type == "tool_result";
    if (type == "input_audio" || type == "audio_url") ++facts_.sounds;
    if (type == "file" || type == "input_file" || type == "document") ++facts_.documents;
  }

  /// simdjson checks only what is read, so everything is read.
  void skip(Value& value, int depth) {
    const Type type = value.type();
    if (depth > json_depth_max && (type == Type::object || type == Type::array)) {
      refuse("The JSON is nested deeper than the limit of {}.", json_depth_max);
    }
    switch (type) {
      case Type::object:
        return json::for_each_member(value, [&](std::string_view, Value& inner) { skip(inner, depth + 1); });
      case Type::array:
        return json::for_each_item(value, [&](Value& inner) { skip(inner, depth + 1); });
      case Type::string:
        string_bytes_ += json::raw_string(value).size();
        return;
      case Type::number:
        return static_cast<void>(value.get_double().value());
      case Type::boolean:
        return static_cast<void>(value.get_bool().value());
      default:
        if (!value.is_null()) throw simdjson::simdjson_error{simdjson::TAPE_ERROR};
    }
  }

  RequestFacts& facts_;
  std::string_view prompt_field_;
  std::uint64_t string_bytes_ = 0;
  std::uint64_t largest_limit_ = 0;
  bool gives_tool_result_ = false;  // The message in hand does.
  bool unlimited_ = false;
};

}  // namespace

void Turn::add(std::string_view raw) noexcept {
  if (raw.empty()) return;
  if (count == parts.size()) std::shift_left(parts.begin() + 1, parts.begin() + count--, 1);
  parts[count++] = raw;
}

std::string_view Turn::text(Buffer& storage) const {
  if (count == 1) return unescaped(parts[0], storage);
  const std::size_t before = storage.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) storage.append("\n");
    append_unescaped(storage, parts[i]);
  }
  return storage.view().substr(before);
}

std::uint64_t RequestFacts::input_tokens_max() const noexcept {
  return body.size() - image_bytes + images * image_tokens_max + template_tokens_max;
}

std::uint64_t RequestFacts::input_tokens_likely() const noexcept {
  return (body.size() - image_bytes) / 4 + images * image_tokens_likely;
}

Expected<void> read_request(Endpoint endpoint, std::string_view body, RequestFacts& facts) {
  facts.endpoint = endpoint;
  facts.body = body;
  try {
    json::Document document{body};
    Value root = document.root();
    if (!json::is(root, Type::object)) return failure("The body must be a JSON object.");
    Walk{facts}.body(root);
    if (!document.at_end()) return failure("The body has more after its JSON object.");
    if (!has_valid_escapes(body)) return failure("A string in the body has a backslash that is not a JSON escape.");
    return {};
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::UTF8_ERROR) return failure("The body is not valid UTF-8.");
    return failure("The body is not a valid JSON object.");
  } catch (Invalid& invalid) {
    return unexpected(std::move(invalid.message));
  }
}

}  // namespace linegate::dialect
