// Turns an incident on the tape into a flight record.

#include <fmt/chrono.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/bytes.hpp"
#include "guard/record/flight.hpp"
#include "guard/record/recorder.hpp"

namespace linegate::record {
namespace {

/// A JSON object of named numbers, and its schema.
class NamedNumbers {
 public:
  explicit NamedNumbers(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      keys_.push_back(nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + ':');
    }
  }

  [[nodiscard]] std::string schema() const {
    std::string members;
    for (const std::string& key : keys_) members += (members.empty() ? "" : ",") + key + R"({"type":"number"})";
    return R"({"type":"object","properties":{)" + members + "}}";
  }

  /// JSON has no NaN or infinity, so those are left out, and a plot shows a gap. The tape keeps their bits.
  void write(std::string& out, std::string_view field, const std::vector<double>& numbers) const {
    if (numbers.empty()) return;
    out.append(",\"").append(field).append("\":{");
    for (std::size_t i = 0; i < std::min(keys_.size(), numbers.size()); ++i) {
      if (!std::isfinite(numbers[i])) continue;
      std::array<char, 32> digits{};
      if (out.back() != '{') out += ',';
      out.append(keys_[i]).append(digits.data(), std::to_chars(digits.begin(), digits.end(), numbers[i]).ptr);
    }
    out += '}';
  }

 private:
  std::vector<std::string> keys_;
};

/// Calendar time at the first cycle, and from there the monotonic clock, so that it never runs back.
class Timeline {
 public:
  explicit Timeline(const Frame& first) : first_(first) {}
  std::uint64_t at(const Frame& frame) {
    const auto since = static_cast<std::int64_t>(static_cast<std::uint64_t>(frame.now_ns) - first_.now_ns);
    return last_ = std::max<std::uint64_t>(last_,
                                           static_cast<std::uint64_t>(std::max<std::int64_t>(first_.calendar_ns, 0)) +
                                               std::max<std::int64_t>(since, 0));
  }

 private:
  Frame first_;
  std::uint64_t last_ = 0;
};

void write_cycles(mcap::Writer& writer, const std::vector<Cycle>& cycles, const NamedNumbers& inputs,
                  const NamedNumbers& outputs) {
  const std::uint16_t channel = writer.channel(
      "/guard/step", "linegate.Step",
      fmt::format(R"({{"type":"object","properties":{{"cycle":{{"type":"integer"}},"verdict":{{"type":"string"}},)"
                  R"("level":{{"type":"integer"}},"cause":{{"type":"string"}},"brakes":{{"type":"boolean"}},)"
                  R"("damping":{{"type":"number"}},"asked":{0},"measured":{1},"velocity":{1},"sent":{1}}}}})",
                  inputs.schema(), outputs.schema()));
  Timeline timeline{cycles.front().frame};
  std::string json;
  std::string_view cause;
  for (const Cycle& cycle : cycles) {
    const Frame& frame = cycle.frame;
    // A stop keeps the name of the fault that began it.
    const bool goes_on = &cycle != &cycles.front() && (&cycle)[-1].frame.cause == frame.cause && frame.reset == 0;
    if (!goes_on) cause = cycle.cause();
    json = fmt::format(R"({{"cycle":{},"verdict":"{}","level":{},"cause":"{}","brakes":{},"damping":{})", frame.cycle,
                       cycle.verdict(), static_cast<int>(frame.verdict), cause, frame.brakes != 0, frame.damping);
    inputs.write(json, "asked", cycle.command);
    outputs.write(json, "measured", cycle.position);
    outputs.write(json, "velocity", cycle.velocity);
    outputs.write(json, "sent", cycle.sent);
    json += '}';
    writer.message(channel, static_cast<std::uint32_t>(frame.cycle), timeline.at(frame), json);
  }
}

mcap::Fields summary_of(const std::vector<Cycle>& cycles, std::uint64_t at, const std::vector<std::string>& outputs,
                        const Describe& describe) {
  const auto found = std::ranges::find(cycles, at, [](const Cycle& cycle) { return cycle.frame.cycle; });
  const Cycle& cycle = found == cycles.end() ? cycles.back() : *found;
  const auto joint = static_cast<std::size_t>(cycle.frame.joint);
  const std::int64_t time_ns = cycle.frame.calendar_ns;
  mcap::Fields fields{{"format", "1"},
                      {"version", LINEGATE_VERSION},
                      {"cause", std::string{cycle.cause()}},
                      {"joint", joint < outputs.size() ? outputs[joint] : ""},
                      {"detail", describe ? describe(cycle.step().alarm) : ""},
                      {"cycle", std::to_string(cycle.frame.cycle)},
                      {"frames", std::to_string(cycles.size())},
                      {"time", fmt::format("{:%FT%T}.{:06}", fmt::gmtime(time_ns / 1'000'000'000),
                                           std::abs(time_ns / 1000 % 1'000'000))}};
  if (found == cycles.end()) {
    fields["cause"] = at == Tape::killed ? "killed" : "tape_full";
    fields["detail"] = at == Tape::killed ? "the guard's process ended without shutting down"
                                          : "the incident came while the recorder's ring was full";
  }
  return fields;
}

}  // namespace

Expected<std::optional<std::filesystem::path>> seal_oldest(Tape& tape, const Vault& vault, const Describe& describe) {
  std::optional<Tape::Incident> incident = tape.oldest();
  if (!incident) return std::nullopt;
  const Expected<std::vector<Cycle>> cycles = read_tape(incident->entries);
  if (!cycles) return failure("the recorder's ring is damaged");
  if (cycles->empty()) {
    tape.release_oldest();
    return seal_oldest(tape, vault, describe);
  }
  std::map<std::string_view, std::string_view> attachments;
  for (Unpacker label{tape.label()}; label.more();) {
    const std::string_view name = label.text();
    attachments[name] = label.text();
  }
  const std::vector<std::string> outputs = split_lines(attachments["outputs.txt"]);
  const mcap::Fields summary = summary_of(*cycles, incident->cycle, outputs, describe);

  return vault
      .add(summary.at("cause"),
           [&](mcap::Writer& writer) {
             const std::uint64_t time = Timeline{cycles->front().frame}.at(cycles->front().frame);
             writer.metadata("linegate.incident", summary);
             for (const auto& [name, content] : attachments) writer.attachment(name, "text/plain", content, time);
             writer.attachment("tape.bin", "application/octet-stream", incident->entries, time);
             write_cycles(writer, *cycles, NamedNumbers{split_lines(attachments["inputs.txt"])}, NamedNumbers{outputs});
           })
      .map([&](const std::filesystem::path& file) {
        tape.release_oldest();
        return std::optional{file};
      });
}

}  // namespace linegate::record
