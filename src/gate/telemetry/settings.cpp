#include "gate/telemetry/settings.hpp"

#include <algorithm>

#include "common/files/text.hpp"
#include "common/http/client.hpp"

namespace linegate::telemetry {
namespace {

using files::Setting;

std::string read_url(const Setting& setting) {
  const auto url = http::Url::parse(setting.text());
  if (!url) setting.fail(fmt::format("{} is not a usable URL: {}", setting.name(), url.error()));
  return fmt::format("{}://{}{}{}{}", url->secure ? "https" : "http", url->authority,
                     url->path.empty() ? "/v1/traces" : url->path, url->query.empty() ? "" : "?", url->query);
}

std::string read_header(const Setting& header) {
  const std::string line = fmt::format("{}: {}", header.key(), files::trim(header.text()));
  if (header.key().empty() || header.key().find_first_of(": ") != std::string::npos ||
      std::ranges::any_of(line, [](char c) { return c < ' ' || c > '~'; })) {
    header.fail(fmt::format("{} has a line break or another character that a header cannot hold", header.name()));
  }
  return line;
}

Collector read_collector(const Setting& traces) {
  traces.allow({"url", "headers", "ca", "service", "sample"});
  Collector collector{.url = read_url(traces["url"])};
  for (const auto& header : traces["headers"].entries()) collector.headers.push_back(read_header(header));
  if (const auto ca = traces["ca"]) {
    collector.authorities = ca.path();
    if (const auto trusted = loop::Tls::for_client(collector.authorities); !trusted) ca.fail(trusted.error());
  }
  if (traces["service"]) collector.service = traces["service"].text();
  if (const auto sample = traces["sample"]) {
    collector.sample = sample.number();
    if (!(collector.sample >= 0 && collector.sample <= 1)) sample.fail(sample.name() + " must be from 0 to 1");
  }
  return collector;
}

}  // namespace

Settings read_settings(const Setting& telemetry) {
  telemetry.allow({"access_log", "traces"});
  Settings settings;
  if (const auto log = telemetry["access_log"]) {
    const std::string word = files::lower_case(log.text());
    if (word == "true" || word == "on" || word == "yes" || word == "stderr") {
      log.fail(log.name() + " must be a file's path, stdout or off");
    }
    if (word == "stdout") {
      settings.access_log.emplace();
    } else if (word != "off" && word != "false" && word != "no") {
      settings.access_log = log.path();
    }
  }
  if (telemetry["traces"]) settings.traces = read_collector(telemetry["traces"]);
  return settings;
}

}  // namespace linegate::telemetry
