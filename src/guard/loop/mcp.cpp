// An agent's view of the guard. No tool here can change a limit or clear a stop.

#include <fmt/ranges.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "common/files/file.hpp"
#include "guard/core/playback.hpp"
#include "guard/loop/desk.hpp"
#include "guard/loop/run.hpp"
#include "guard/record/flight.hpp"

namespace linegate::control {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 4> protocol_versions{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"};
constexpr std::size_t line_bytes_max = 16 << 20;
constexpr int nesting_max = 32;
constexpr std::size_t trajectory_steps_max = 1'000'000;
constexpr std::size_t incidents_max = 100;
constexpr int parse_error = -32700, invalid_request = -32600, method_not_found = -32601, invalid_params = -32602;

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Expected<Json> read_status(const Config& config, const Json& /*arguments*/) {
  return ask_guard(config.folder, "status").map([](const Answer& answer) { return Json::parse(answer.text); });
}

Expected<Json> request_stop(const Config& config, const Json& /*arguments*/) {
  return ask_guard(config.folder, "stop").map([](const Answer& answer) {
    return Json::object({{"result", answer.text}});
  });
}

Expected<Json> list_incidents(const Config& config, const Json& arguments) {
  const auto records = record::records_in(config.recorder.folder);
  const auto key = record::trusted_key(config.recorder.folder, {});
  const std::size_t limit = std::min(arguments.value("limit", std::size_t{10}), incidents_max);
  Json incidents = Json::array();
  for (auto file = records.rbegin(); file != records.rend() && incidents.size() < limit; ++file) {
    const Expected<std::string> bytes = files::read_file(*file, record::record_bytes_max);
    const Expected<record::Seal> seal = bytes.and_then([&](const std::string& content) {
      return key.and_then([&](const seal::PublicKey& trusted) { return record::check_record(content, &trusted); });
    });
    // What an unverified file says of itself is not passed on to an agent.
    Json& incident =
        incidents.emplace_back(seal ? record::incident_of(*bytes) : record::mcap::Fields{{"problem", seal.error()}});
    incident["file"] = file->string();
    incident["verified"] = seal.has_value();
  }
  return Json::object({{"total", records.size()}, {"incidents", incidents}});
}

Expected<Json> try_trajectory(const Config& config, const Json& arguments) {
  const guard::Config& guard = config.guard();
  std::vector<double> seconds;
  std::vector<double> rows;
  for (const auto& row : arguments.at("rows").get<std::vector<std::vector<double>>>()) {
    if (row.size() != 1 + guard.inputs.size()) return failure("each row is [t, {}]", fmt::join(guard.inputs, ", "));
    seconds.push_back(row.front());
    rows.insert(rows.end(), row.begin() + 1, row.end());
  }
  auto playback =
      guard::Playback::of(config.setup.config, {seconds, rows}, arguments.value("start", std::vector<double>{}));
  if (!playback) return unexpected(playback.error());
  if (playback->steps() > trajectory_steps_max) return failure("a trial has at most {} steps", trajectory_steps_max);

  std::array<std::size_t, guard::verdict_names.size()> verdicts{};
  std::set<std::pair<guard::Cause, int>> seen;
  Json answer = Json::object({{"findings", Json::array()}});
  for (std::size_t step = 0; step < playback->steps(); ++step) {
    const guard::Result result = playback->step();
    ++verdicts[static_cast<std::size_t>(result.verdict)];
    for (std::size_t i = 0; step + 1 == playback->steps() && i < result.values.size(); ++i) {
      answer["last_sent"][guard.outputs[i]] = result.values[i];
    }
    if (result.verdict == guard::Verdict::pass || !seen.emplace(result.cause, result.joint).second) continue;
    Json& finding = answer["findings"].emplace_back();
    finding["first_at"] = playback->seconds();
    finding["verdict"] = name_of(result.verdict);
    finding["cause"] = name_of(result.cause);
    if (result.joint >= 0) finding["joint"] = guard.outputs[result.joint];
  }
  for (std::size_t i = 0; i < verdicts.size(); ++i) answer["steps"][guard::verdict_names[i]] = verdicts[i];
  return answer;
}

struct Tool {
  std::string_view name;
  Expected<Json> (*call)(const Config&, const Json&);
  bool read_only;
  std::string_view description, schema;
};

constexpr std::array tools{
    Tool{"status", read_status, true,
         "The running guard's state, its cause, the last safe command, the buses and the last advice.",
         R"({"type": "object", "properties": {}})"},
    Tool{"incidents", list_incidents, true,
         "The latest sealed flight records, newest first, each checked against its signature.",
         R"({"type": "object", "properties": {"limit": {"type": "integer", "minimum": 0, "maximum": 100}}})"},
    Tool{"try_trajectory", try_trajectory, true,
         "Runs commands through a copy of the guard, and says what would be limited or stopped. Nothing moves.",
         R"({"type": "object", "required": ["rows"], "properties": {
             "rows": {"type": "array", "items": {"type": "array", "items": {"type": "number"}}},
             "start": {"type": "array", "items": {"type": "number"}}}})"},
    Tool{"request_stop", request_stop, false, "Brakes the robot under control. Only an operator can clear the stop.",
         R"({"type": "object", "properties": {}})"}};

Json list_tools(const Config& config) {
  Json list = Json::array();
  for (const Tool& tool : tools) {
    Json& entry = list.emplace_back();
    entry["name"] = tool.name;
    entry["description"] = tool.description;
    entry["inputSchema"] = Json::parse(tool.schema);
    entry["annotations"]["readOnlyHint"] = tool.read_only;
    if (tool.call != try_trajectory) continue;
    Json& properties = entry["inputSchema"]["properties"];
    properties["rows"]["description"] =
        fmt::format("Each is [t, {}], in seconds and SI units, about {} s apart.",
                    fmt::join(config.guard().inputs, ", "), seconds_of(config.guard().timing.command_period));
    properties["start"]["description"] = fmt::format("Where it starts: [{}].", fmt::join(config.guard().outputs, ", "));
  }
  return Json::object({{"tools", list}});
}

Json call_tool(const Tool& tool, const Config& config, const Json& arguments) {
  Expected<Json> outcome;
  try {
    outcome = tool.call(config, arguments.is_null() ? Json::object() : arguments);
  } catch (const Json::exception& error) {
    outcome = failure("the arguments do not follow the tool's schema: {}", error.what());
  }
  Json result;
  result["content"][0]["type"] = "text";
  result["content"][0]["text"] = outcome ? text_of(*outcome) : outcome.error();
  result["isError"] = !outcome;
  if (outcome) result["structuredContent"] = *outcome;
  return result;
}

struct Refusal {
  int code;
  std::string message;
};

Expected<Json, Refusal> answer(const Config& config, Json& request) {
  if (request.is_discarded()) return unexpected(Refusal{parse_error, "not JSON, or too long or deep"});
  if (!request.is_object() || !request["method"].is_string())
    return unexpected(Refusal{invalid_request, "not a request"});
  const std::string method = request["method"];
  Json parameters = request["params"].is_object() ? std::move(request["params"]) : Json::object();
  if (method == "ping") return Json::object();
  if (method == "tools/list") return list_tools(config);
  if (method == "initialize") {
    const Json& asked = parameters["protocolVersion"];
    const bool known = asked.is_string() && std::ranges::count(protocol_versions, asked.get<std::string>()) > 0;
    Json result;
    result["protocolVersion"] = known ? asked : Json(protocol_versions.back());
    result["capabilities"]["tools"] = Json::object();
    result["serverInfo"]["name"] = "linegate-guard";
    result["serverInfo"]["version"] = LINEGATE_VERSION;
    return result;
  }
  if (method != "tools/call") return unexpected(Refusal{method_not_found, "no such method"});
  for (const Tool& tool : tools) {
    if (parameters["name"] == Json(tool.name)) return call_tool(tool, config, parameters["arguments"]);
  }
  return unexpected(Refusal{invalid_params, "no such tool"});
}

Json parse_request(std::string_view line) {
  bool too_deep = false;
  const auto watch_depth = [&](int depth, Json::parse_event_t, Json&) { return !(too_deep |= depth > nesting_max); };
  Json request = Json::parse(line, watch_depth, false);
  return too_deep ? Json(Json::value_t::discarded) : request;
}

}  // namespace

void serve_mcp(const Config& config) {
  std::ios::sync_with_stdio(false);
  const auto line = std::make_unique_for_overwrite<char[]>(line_bytes_max);
  while (std::cin.getline(line.get(), line_bytes_max) || (!std::cin.eof() && !std::cin.bad())) {
    if (std::cin.fail()) {
      std::cin.clear();
      std::cin.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    } else if (line[std::strspn(line.get(), " \r")] == '\0') {
      continue;
    }
    Json request = parse_request(line.get());
    if (request.is_object() && !(request.contains("id") && request.contains("method"))) continue;
    Json reply;
    reply["jsonrpc"] = "2.0";
    reply["id"] = request.is_object() ? request["id"] : Json{};
    if (const Expected<Json, Refusal> result = answer(config, request)) {
      reply["result"] = *result;
    } else {
      reply["error"]["code"] = result.error().code;
      reply["error"]["message"] = result.error().message;
    }
    std::cout << text_of(reply) << '\n' << std::flush;
  }
}

}  // namespace linegate::control
