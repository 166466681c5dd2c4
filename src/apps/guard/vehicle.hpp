#pragma once

#include <string>

#include "common/base/expected.hpp"
#include "guard/loop/chaos.hpp"

/// The commands for buses, records and the running loop. A failure is bad input.
namespace linegate::guard {

/// Whether the thing that was checked is good. If not, the command has said why.
using Checked = Expected<bool>;

/// With a `dbc`, `input` is a candump log. Otherwise it is a capture, and `config` may declare its payloads.
[[nodiscard]] Checked decode(const std::string& input, const std::string& dbc, const std::string& config);
[[nodiscard]] Checked watch(const std::string& config);
/// Checks and describes the sections that only `run` uses, if there are any.
[[nodiscard]] Expected<std::string> check_vehicle(const std::string& config);
[[nodiscard]] Checked run_loop(const std::string& config);
/// Sends "status", "stop" or "reset" to the guard that runs `config`.
[[nodiscard]] Checked ask(const std::string& config, const std::string& request);
[[nodiscard]] Checked mcp(const std::string& config);
[[nodiscard]] Checked chaos(const control::ChaosPlan& plan, const std::string& folder);

/// `path` is a record, a receipt or a folder of records.
[[nodiscard]] Checked verify(const std::string& path, const std::string& public_key);
[[nodiscard]] Checked replay(const std::string& record);
[[nodiscard]] Checked report(const std::string& record, const std::string& public_key, std::string output);

/// Says on standard error why the thing checked is bad.
inline bool found_bad(std::string_view reason) {
  fmt::print(stderr, "{}\n", reason);
  return false;
}

}  // namespace linegate::guard
