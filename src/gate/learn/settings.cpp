#include "gate/learn/settings.hpp"

#include "common/files/csv.hpp"
#include "fabric/dialect/json_text.hpp"
#include "fabric/templates/json.hpp"

namespace linegate::learn {
namespace {

using files::Setting;
using Templates = std::vector<std::shared_ptr<const templates::Template>>;

/// False if the key is there already, with another value.
bool add_row(templates::Table& table, std::string_view key, std::string_view value) {
  return table.try_emplace(templates::hash_loosely(templates::without_closing(key)), value).first->second == value;
}

templates::Table read_table(const Setting& setting) {
  constexpr std::string_view twice = "is in the table twice, letter case and spacing apart; remove one";
  templates::Table table;
  if (setting.is_map()) {
    for (const auto& row : setting.entries()) {
      if (!add_row(table, row.key(), row.text())) row.fail(fmt::format("\"{}\" {}", row.key(), twice));
    }
    return table;
  }
  auto rows = files::CsvReader::open(setting.path(), {"key", "value"});
  if (!rows) setting.fail(rows.error());
  while (true) {
    const auto more = rows->next();
    if (!more) setting.fail(more.error());
    if (!*more) return table;
    if (!add_row(table, rows->text(0), rows->text(1))) {
      setting.fail(fmt::format("{}: \"{}\" {}", rows->where(), rows->text(0), twice));
    }
  }
}

/// That of a request with the template's system prompt and fields.
templates::Context read_context(const Setting& entry) {
  std::string members;
  for (const std::string_view key : {"response_format", "tools"}) {
    if (!entry[key]) continue;
    const std::string text = entry[key].text();
    const std::string json = text == "json_object" ? R"({"type":"json_object"})" : text;
    if (!templates::Json::parse(json))
      entry[key].fail(fmt::format("{} must be the JSON that clients send, in quotes", key));
    members += fmt::format("\"{}\":{},", key, json);
  }
  if (members.empty() && !entry["system"]) return templates::plain_context;
  const std::string system =
      entry["system"] ? fmt::format(R"({{"role":"system","content":{}}},)", dialect::quoted(entry["system"].text()))
                      : "";
  Buffer body;
  body.append(fmt::format(R"({{{}"model":"auto","messages":[{}{{"role":"user","content":"?"}}]}})", members, system));
  dialect::RequestFacts facts;
  const auto context = dialect::read_request(dialect::Endpoint::chat, body.view(), facts)
                           ? templates::Question{facts}.context()
                           : std::nullopt;
  if (!context) entry.fail("a template cannot stand in for tools that the backend runs; give only functions");
  return *context;
}

Library read_templates(const Setting& list, const templates::Tables& tables) {
  Templates common;
  ByName<Templates> own;
  for (const auto& entry : list.items()) {
    entry.allow({"ask", "answer", "tenants", "system", "response_format", "tools"});
    templates::Spec spec{.answer = entry["answer"].text(), .context = read_context(entry)};
    for (const auto& ask : entry["ask"].items()) spec.ask.emplace_back(ask.text());
    auto compiled = templates::Template::compile(std::move(spec), tables);
    if (!compiled) entry.fail(compiled.error());
    for (const auto& tenant : entry["tenants"].items()) own[tenant.text()].push_back(*compiled);
    if (!entry["tenants"]) common.push_back(std::move(*compiled));
  }
  Library library;
  if (!common.empty()) library.common = std::make_shared<templates::Set>(std::move(common));
  for (auto& [tenant, all] : own) library.own[tenant] = std::make_shared<templates::Set>(std::move(all));
  return library;
}

void read_learner(const Setting& learner, Settings& settings) {
  learner.allow({"min_age", "audit", "templates", "related", "client_max_age"});
  if (learner["min_age"]) settings.rules.min_age = learner["min_age"].duration();
  if (learner["templates"]) settings.rules.templates_max = learner["templates"].integer(1, 100'000);
  if (learner["client_max_age"]) settings.client_max_age = learner["client_max_age"].duration();
  if (const auto audit = learner["audit"]) {
    settings.audit = audit.number();
    if (!(settings.audit > 0 && settings.audit <= 1))
      audit.fail("learner.audit is a share above 0 and up to 1, like 0.01");
  }
  for (const auto& group : learner["related"].items()) {
    if (!group.is_list()) group.fail("learner.related is a list of groups, like [[acme, acme-labs]]");
    const auto members = group.items();
    for (const auto& tenant : members) {
      if (!settings.rules.group_of.emplace(tenant.text(), members.front().text()).second) {
        tenant.fail(fmt::format("\"{}\" is in learner.related twice; join its groups into one", tenant.text()));
      }
    }
  }
}

}  // namespace

Settings read_settings(const Setting& root) {
  templates::Tables tables;
  for (const auto& table : root["tables"].entries()) {
    tables[table.key()] = std::make_shared<templates::Table>(read_table(table));
  }
  Settings settings{.written = read_templates(root["templates"], tables)};
  const auto cache = root["cache"];
  cache.allow({"size", "max_age", "wait"});
  if (cache["size"]) settings.cache.bytes_max = cache["size"].bytes();
  if (cache["max_age"]) settings.cache.max_age = cache["max_age"].duration();
  if (cache["wait"]) settings.cache.wait_max = cache["wait"].duration();
  read_learner(root["learner"], settings);
  return settings;
}

}  // namespace linegate::learn
