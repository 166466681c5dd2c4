#include "gate/learn/log.hpp"

#include <charconv>
#include <ctime>

#include "common/files/file.hpp"
#include "common/files/text.hpp"
#include "fabric/dialect/json_text.hpp"
#include "gate/learn/evidence.hpp"

namespace linegate::learn {
namespace {

using templates::BadJson;
using templates::Json;

constexpr std::size_t file_bytes_max = 2UL << 30;

Json first_of(const Json& row, std::initializer_list<std::string_view> keys) {
  for (const auto key : keys) {
    if (Json value = row[key]) return value;
  }
  return row[*keys.begin()];
}

std::string text_of(const Json& value) { return value.is_text() ? std::string{value.text()} : value.dump(); }

/// Seconds or milliseconds since 1970, or ISO 8601, where no zone means UTC.
WallTime time_of(const Json& value) {
  const std::string text = text_of(value);
  double seconds = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), seconds).ptr == text.data() + text.size()) {
    if (seconds > 1e11) seconds /= 1000;
  } else {
    std::tm fields{};
    const char* rest = strptime(text.c_str(), text.contains('T') ? "%Y-%m-%dT%H:%M:%S" : "%Y-%m-%d %H:%M:%S", &fields);
    if (rest) rest += std::strspn(rest, ".0123456789");
    if (rest && *rest) rest = strptime(rest, "%z", &fields);
    const auto offset = fields.tm_gmtoff;
    seconds = rest && !*rest ? static_cast<double>(timegm(&fields) - offset) : -1;
  }
  if (!(seconds >= 0 && seconds < 8e9))
    throw BadJson{"the time must be like 2031-03-05T14:30:00Z, or seconds since 1970"};
  return WallTime{std::chrono::duration_cast<Duration>(seconds * 1s)};
}

std::string body_of(const Json& request) {
  std::string messages;
  if (request["messages"]) {
    messages = request["messages"].dump();
  } else {
    const Json prompt = first_of(request, {"prompt", "text", "question", "input"});
    if (!prompt) throw BadJson{R"(no "prompt" or "messages"; add one, or remove the line)"};
    const std::string system =
        request["system"] ? fmt::format(R"({{"role":"system","content":{}}},)", request["system"].dump()) : "";
    messages = fmt::format(R"([{}{{"role":"user","content":{}}}])", system, dialect::quoted(prompt.text()));
  }
  std::string body = R"({"model":"auto","messages":)" + messages;
  for (const std::string_view key : {"tools", "tool_choice", "response_format", "stop"}) {
    if (request[key]) body += fmt::format(",\"{}\":{}", key, request[key].dump());
  }
  if (request["messages"] && request["system"]) body += ",\"instructions\":" + request["system"].dump();
  return body + '}';
}

Logged logged_from(const Json& row) {
  const Json request = row["request"] ? row["request"] : row;
  const Json response = first_of(row, {"answer", "response", "completion", "output"});
  if (!response) throw BadJson{R"(no "answer" or "response"; add one, or remove the line)"};
  Logged logged{.body = body_of(request), .answer = text_of(response)};
  if (const auto choices = response["choices"].items(); !choices.empty()) {
    const Json message = choices.front()["message"];
    const bool calls = !message["tool_calls"].items().empty();
    logged.is_text = message["content"].is_text() && !calls;
    logged.answer = logged.is_text ? text_of(message["content"]) : message.dump();
  }
  if (row["tenant"]) logged.tenant = text_of(row["tenant"]);
  if (const Json model = response["model"] ? response["model"] : request["model"]) logged.model = text_of(model);
  if (request["temperature"]) logged.temperature = request["temperature"].number();
  if (const Json time = first_of(row, {"time", "timestamp", "created"})) logged.time = time_of(time);
  const Json usage = response["usage"] ? response["usage"] : row["usage"] ? row["usage"] : row;
  if (const Json count = first_of(usage, {"input_tokens", "prompt_tokens"})) logged.input_tokens = count_from(count);
  if (const Json count = first_of(usage, {"output_tokens", "completion_tokens"}))
    logged.output_tokens = count_from(count);
  return logged;
}

}  // namespace

Expected<std::vector<Logged>> read_log(const std::filesystem::path& file) {
  const auto bytes = files::read_file(file, file_bytes_max);
  if (!bytes) return unexpected(bytes.error());
  std::vector<Logged> all;
  std::size_t number = 0;
  for (std::string_view rest = *bytes; !rest.empty();) {
    const std::string_view line = files::take_line(rest);
    if (++number; !files::is_utf8(line)) return files::not_utf8(file.string(), number);
    if (line.empty()) continue;
    try {
      const auto row = Json::parse(line);
      if (!row) throw BadJson{R"(not JSON; write one object like {"prompt": "...", "answer": "..."} on each line)"};
      all.push_back(logged_from(*row));
      all.back().line = number;
    } catch (const BadJson& bad) {
      return failure("{}:{}: {}", file.string(), number, bad.what());
    }
  }
  if (all.empty()) return failure("{}: the log has no requests", file.string());
  return all;
}

}  // namespace linegate::learn
