#include "gate/batch/form.hpp"

#include <cstring>

#include "common/base/text.hpp"
#include "common/files/text.hpp"

namespace linegate::batch {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t held_bytes_max = 3800;  // Of a part's head, a field, or a file's next piece.
constexpr std::size_t fields_max = 32;

/// From a header's value such as `form-data; name="file"`.
std::optional<std::string_view> parameter(std::string_view value, std::string_view wanted) {
  for (std::size_t at; (at = value.find(';')) != npos;) {
    const auto equals = value.find('=', at);
    if (equals == npos) break;
    const auto name = files::trim(value.substr(at + 1, equals - at - 1));
    value.remove_prefix(equals + 1);
    const bool quoted = value.starts_with('"');
    const auto found = quoted ? value.substr(1, value.find('"', 1) - 1) : value.substr(0, value.find(';'));
    if (same_letters(name, wanted)) return quoted ? found : files::trim(found);
    value.remove_prefix(found.size() + quoted);
  }
  return {};
}

std::string_view disposition_of(std::string_view head) {
  constexpr std::string_view name = "\r\nContent-Disposition:";
  for (std::size_t at = head.find("\r\n"); at != npos; at = head.find("\r\n", at + 2)) {
    if (same_letters(head.substr(at, name.size()), name)) return head.substr(at, head.find("\r\n", at + 2) - at);
  }
  return {};
}

}  // namespace

Expected<Form> Form::for_type(std::string_view content_type) {
  const auto boundary = parameter(content_type, "boundary").value_or("");
  if (!same_letters(content_type.substr(0, 19), "multipart/form-data") || boundary.empty() || boundary.size() > 200) {
    return failure(R"(Send the file as multipart/form-data, with the fields "file" and "purpose".)");
  }
  return Form{boundary};
}

// The first boundary has no line break before it, so it is given one.
Form::Form(std::string_view boundary) : delimiter_(fmt::format("\r\n--{}", boundary)) { pending_.append("\r\n"); }

Expected<bool> Form::read_head(std::string_view& rest) {
  if (rest.starts_with("--")) state_ = State::done;
  const auto end = rest.substr(0, held_bytes_max).find("\r\n\r\n");
  if (!done() && end == npos && rest.size() >= held_bytes_max)
    return failure("A part of the form has too long a head.");
  if (done() || end == npos) return false;

  const auto disposition = disposition_of(rest.substr(0, end));
  name_ = parameter(disposition, "name").value_or("");
  state_ = name_ == "file" ? State::file : State::field;
  if (state_ == State::file && filename) return failure("Send one file at a time.");
  if (state_ == State::file) filename = parameter(disposition, "filename").value_or("file");
  if (fields.size() == fields_max) return failure("The form has more than {} fields.", fields_max);
  rest.remove_prefix(end + 4);
  return true;
}

Expected<bool> Form::read_content(std::string_view& rest, Buffer& file) {
  const auto* found = static_cast<const char*>(memmem(rest.data(), rest.size(), delimiter_.data(), delimiter_.size()));
  if (!found && rest.size() < held_bytes_max) return false;
  const auto content = rest.substr(0, found ? found - rest.data() : rest.size() - delimiter_.size());
  if (state_ == State::field) {
    if (!found || content.size() > held_bytes_max) return failure(R"(A field is too long; the file goes in "file".)");
    fields[name_] = content;
  }
  if (state_ == State::file) file.append(content);
  rest.remove_prefix(content.size() + (found ? delimiter_.size() : 0));
  if (found) state_ = State::head;
  return found != nullptr;
}

Expected<void> Form::feed(std::string_view bytes, Buffer& file) {
  if (done()) return {};
  Buffer all = std::move(pending_);
  all.append(bytes);
  std::string_view rest = all.view();
  Expected<bool> more = true;
  while (more.value_or(false) && !rest.empty())
    more = state_ == State::head ? read_head(rest) : read_content(rest, file);
  if (!more) return unexpected(more.error());
  if (!done()) pending_.append(rest);
  return {};
}

}  // namespace linegate::batch
