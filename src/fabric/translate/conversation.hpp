#pragma once

#include <span>
#include <string>
#include <vector>

#include "fabric/translate/translation.hpp"
#include "fabric/translate/tree.hpp"

/// A request in no particular API. Each API has one function that reads it and one that writes it.
/// Every text here is a raw JSON string in the client's body.
namespace linegate::translate {

/// Thrown with a sentence for the client.
struct Untranslatable {
  std::string message;
};

/// `what` names the thing. `name` is the client's word for it, and is quoted only if it looks like a keyword.
[[noreturn]] void refuse(std::string_view what, std::string_view name = {});

enum class Role : std::uint8_t { system, user, assistant, tool };

struct Part {
  enum class Kind : std::uint8_t {
    text,
    reasoning,
    image,  // These two have `media_type` and base64 in `text`, or else a URL in `text`.
    file,
    call,           // `text` is a string that holds the arguments.
    object_call,    // `text` is the arguments as an object.
    freeform_call,  // `text` is the one string that the tool takes.
    result,         // Opens a call's result. Its content follows, in the role `tool`.
    failed_result,
  };

  Role role = Role::user;
  Kind kind = Kind::text;
  std::string_view text;
  std::string_view id;
  std::string_view name;   // Of a tool or a file; or an image's detail.
  std::string_view group;  // A tool's namespace.
  std::string_view media_type;

  [[nodiscard]] bool is_media() const noexcept { return kind == Kind::image || kind == Kind::file; }
  [[nodiscard]] bool is_call() const noexcept { return kind >= Kind::call && kind <= Kind::freeform_call; }
  [[nodiscard]] bool is_result() const noexcept { return kind >= Kind::result; }
};
using Parts = std::span<const Part>;

struct Tool {
  std::string_view name;
  std::string_view group;
  std::string_view description;
  const Node* schema = &Node::none;
  const Node* examples = &Node::none;
  std::string_view grammar;
  bool strict = false;
  bool freeform = false;
};

struct Conversation {
  enum class Choice : std::uint8_t { unsaid, automatic, none, required, named };
  enum class Format : std::uint8_t { text, object, schema };

  std::vector<Part> parts;
  std::vector<Tool> tools;
  Choice choice = Choice::unsaid;
  Tool chosen;
  bool one_call_at_a_time = false;
  /// The last part is the start of the answer, which the model is to go on from.
  bool prefilled = false;
  bool shows_reasoning = true;

  Format format = Format::text;
  const Node* format_terms = &Node::none;  // Has `schema`, and may have `name`, `description` and `strict`.
  bool strict_format = false;
  std::string_view effort;
  const Node* stop = &Node::none;
  /// Members that are the same in every API, or that none defines. They go upstream as they are.
  std::vector<const Node*> others;
};

// For readers.

/// The string in a member that must be there.
[[nodiscard]] std::string_view required(const Node& object, std::string_view key);
/// `value`, if it is an array or null.
const Node& list(const Node& value);
const Node& list(const Node&&) = delete;
/// Adds a string as text, or else calls `read_item` on each item of an array.
template <class ReadItem>
void read_content(Conversation& into, Role role, const Node& content, ReadItem read_item) {
  if (content.is_string()) return into.parts.push_back({.role = role, .text = content.raw()});
  for (const Node& item : list(content)) read_item(into, role, item);
}
/// Takes a data URL apart.
[[nodiscard]] Part media_at(Role role, Part::Kind kind, std::string_view url, std::string_view name);
/// Sorts a body's members: those in `handled` are passed over, one in `refused` must be blank, and the rest are kept.
void sort_members(Conversation& into, const Node& body, std::initializer_list<std::string_view> handled,
                  std::initializer_list<std::string_view> refused);
/// What chat completions and Responses say alike.
[[nodiscard]] Role openai_role(const Node& message);
void read_openai_choice(Conversation& into, const Node& body, const Node& named);
void read_openai_format(Conversation& into, const Node& format, const Node& terms);

// For writers.

/// Takes the next message off `rest`: a run of parts in one role, or one call's result.
[[nodiscard]] Parts take_message(Parts& rest) noexcept;
[[nodiscard]] bool has(Parts parts, Part::Kind kind) noexcept;
/// One string, with its quotes, of all the parts of that kind.
void put_joined(Buffer& out, Parts parts, Part::Kind kind);
void put_url(Buffer& out, const Part& media);
/// A call's arguments, as a string with its quotes.
void put_arguments(Buffer& out, const Part& call);
void put_tool_name(Buffer& out, std::string_view group, std::string_view name);
/// The members of a tool's definition.
void put_tool(Buffer& out, const Tool& tool, std::string_view schema_key);
/// The members of a format that has a schema.
void put_openai_schema(Buffer& out, const Conversation& conversation);
/// `named_opening` leads up to the name of a chosen tool, and `named_closing` follows it.
void put_openai_choice(Buffer& out, const Conversation& conversation, std::string_view named_opening,
                       std::string_view named_closing);

// The writers add members to an open object.
void read_chat(Conversation& into, const Node& body);
void write_chat(Buffer& out, const Conversation& conversation);
void read_messages(Conversation& into, const Node& body);
void write_messages(Buffer& out, const Conversation& conversation);
void read_responses(Conversation& into, const Node& body);
void write_responses(Buffer& out, const Conversation& conversation);

}  // namespace linegate::translate
