#include "gate/setup/litellm.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "common/files/file.hpp"
#include "common/files/text.hpp"
#include "common/http/client.hpp"
#include "gate/setup/providers.hpp"
#include "gate/setup/section.hpp"
#include "gate/store/money.hpp"

namespace linegate::setup {
namespace {

namespace fs = std::filesystem;
using files::Setting;

constexpr std::size_t file_bytes_max = 4 << 20;
constexpr std::size_t files_max = 100;
constexpr std::size_t deployments_max = 5000;
// What the gate takes.
constexpr std::size_t fallbacks_max = 8;
constexpr std::size_t key_length_min = 16;
constexpr std::int64_t attempts_max = 16;
constexpr std::int64_t seconds_max = 86'400;

constexpr std::string_view from_environment = "os.environ/";

const std::map<std::string_view, std::string_view> reasons{
    {"rpm", "the gate limits tenants and agents, and gives backends slots"},
    {"tpm", "the gate limits tenants and agents, and gives backends slots"},
    {"api_version", "the gate calls Azure's v1 API, which has no versions"},
    {"routing_strategy", "the gate chooses replicas by load and by prefix"},
    {"context_window_fallbacks", "with the model auto, the gate passes over a backend whose context is too small"},
    {"database_url", "nor are the keys, teams, budgets and models in that database; see `linegate admin`"},
    {"store_model_in_db", "nor are the models in that database"},
    {"cache", "the gate has a cache of its own for each tenant"},
    {"drop_params", "the gate passes on what it does not know"},
    {"environment_variables", "export those that this file reads"},
    {"guardrails", "requests will not be checked by them"},
    {"redis_host", "gates share their state through `store`"},
};

/// The file and all that it includes, in the order in which LiteLLM merges them.
std::vector<Setting> load_all(const fs::path& first) {
  std::vector<Setting> roots;
  std::set<fs::path> seen;
  for (std::vector<fs::path> pending{first}; !pending.empty();) {
    const fs::path file = pending.front();
    pending.erase(pending.begin());
    if (std::error_code ignored; !seen.insert(fs::weakly_canonical(file, ignored)).second) continue;
    const auto root =
        files::read_file(file, file_bytes_max).and_then([&](const std::string& text) -> Expected<Setting> {
          if (!files::is_utf8(text)) return failure("{}: is not UTF-8; save it as that", file.string());
          return Setting::parse(literal(text), file);  // So that nothing in it reads the environment.
        });
    if (!root) throw files::BadSetting{root.error()};
    if (seen.size() > files_max) root->fail(fmt::format("at most {} files can be included", files_max));
    roots.push_back(*root);
    for (const Setting& included : (*root)["include"].items()) pending.push_back(included.path());
  }
  return roots;
}

/// Whether it has `${NAME}`, and no other use of `${`.
bool is_reference(std::string_view text) {
  constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (std::size_t at = 0; (at = text.find("${", at)) != std::string_view::npos; at += 2) {
    const std::size_t end = text.find_first_not_of(letters, at + 2);
    if (end == std::string_view::npos || end == at + 2 || text[end] != '}') return false;
  }
  return text.contains("${") && !text.contains("$${");
}

/// A secret or an address, as a setting. `${NAME}` is what a template has, and stays a reference too.
std::string setting_of(std::string_view value) {
  value = files::trim(value);
  if (value.starts_with(from_environment)) return fmt::format("${{{}}}", value.substr(from_environment.size()));
  return is_reference(value) ? std::string{value} : literal(value);
}

/// A shell pattern for a name in which only * is special.
std::string pattern_of(std::string_view name) {
  std::string pattern;
  for (const char c : name) pattern += c == '?' || c == '[' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return literal(pattern);
}

std::string url_of(std::string base, const Provider& provider) {
  if (provider.name == "azure") base = base.substr(0, std::min(base.find('?'), base.find("/openai/")));
  for (const std::string_view end :
       {"/", "/chat/completions", "/completions", "/embeddings", "/responses", "/messages"}) {
    if (base.ends_with(end)) base.resize(base.size() - end.size());
  }
  // It may have the start of the path already, or all of it.
  std::string_view path = provider.path;
  for (std::size_t had = path.size(); had > 0 && had != std::string_view::npos; had = path.rfind('/', had - 1)) {
    if (base.ends_with(path.substr(0, had))) return base + std::string{path.substr(had)};
  }
  return base + std::string{path};
}

/// One entry of `model_list`.
struct Deployment {
  Backend backend;
  std::int64_t order = 0;
  std::optional<std::int64_t> retries;
};

class Converter {
 public:
  explicit Converter(const std::vector<Setting>& roots) : root_("", roots, draft_.notes) {}

  Draft convert() && {
    std::ignore = root_.items("include");
    for (const Setting& entry : root_.items("credential_list")) {
      credentials_[entry["credential_name"].text()] = entry["credential_values"];
    }
    Section router = root_.section("router_settings");
    Section library = root_.section("litellm_settings");
    Section general = root_.section("general_settings");
    // The router's own settings win.
    const auto either = [](auto first, auto second) { return first ? first : second; };
    timeout_ = either(router.count("timeout", 1, seconds_max), library.count("request_timeout", 1, seconds_max));
    retries_ = either(router.count("num_retries", 0, 1000), library.count("num_retries", 0, 1000));

    read_models();
    if (groups_.empty()) return std::move(draft_);
    read_aliases(router);
    read_fallbacks(router);
    read_fallbacks(library);
    add_backends();
    read_master_key(general);
    read_budget(library);
    for (Section* section : {&router, &library, &general, &root_}) section->note_rest(reasons);
    draft_.port = 4000;  // LiteLLM's.
    draft_.avoid_backends();
    return std::move(draft_);
  }

 private:
  void read_models() {
    const auto entries = root_.items("model_list");
    if (entries.size() > deployments_max)
      entries.front().fail(fmt::format("at most {} models can be read", deployments_max));
    std::set<std::string> dropped;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      Section entry{fmt::format("model_list[{}]", i), {entries[i]}, draft_.notes};
      const std::string group = entry.text("model_name").value_or("");
      entry.rename(fmt::format("{} \"{}\"", entry.label(), group));
      if (auto deployment = read_deployment(group, entry)) {
        if (!groups_.contains(group)) group_order_.push_back(group);
        groups_[group].push_back(*std::move(deployment));
      } else {
        entry.note("", "not carried over, since " + deployment.error());
        dropped.insert(group);
      }
    }
    for (const auto& name : dropped) {
      const auto takes = [&](const std::string& group) {
        return fnmatch(pattern_of(group).c_str(), name.c_str(), 0) == 0;
      };
      const auto taker = std::ranges::find_if(group_order_, takes);
      if (!groups_.contains(name) && taker != group_order_.end())
        note(name, fmt::format("its requests now go to \"{}\"", *taker));
    }
  }

  Expected<Deployment> read_deployment(const std::string& group, Section& entry) {
    Section params = entry.section("litellm_params");
    Section info = entry.section("model_info");
    std::string model = params.text("model").value_or("");
    if (group.empty() || model.empty()) return failure("it lacks model_name or litellm_params.model");
    if (group.starts_with(from_environment)) return failure("its name comes from the environment");
    if (const auto mode = info.text("mode").value_or("chat");
        mode != "chat" && mode != "completion" && mode != "embedding" && mode != "responses") {
      return failure("the gate does not serve the mode {}", mode);
    }
    const auto provider = take_provider(params, model);
    if (!provider) return unexpected(provider.error());

    Deployment deployment{.backend = {.model = literal(model)}};
    Backend& backend = deployment.backend;
    if (model.contains('*') && model != group) {
      return failure("the gate sends a name that matches a pattern as it was asked, and cannot change a part of it");
    }
    if (model.contains('*')) backend.model.clear();
    if (const auto reached = read_address(params, **provider, backend); !reached) return unexpected(reached.error());
    read_price(params, info, backend);
    const auto carry = [&](const char* name, std::optional<std::int64_t> value) {
      if (value) backend.others[name] = std::to_string(*value);
    };
    carry("context", info.count("max_input_tokens", 1, 1'000'000'000));
    carry("max_output", info.count("max_output_tokens", 1, 1'000'000'000));
    carry("slots", params.count("max_parallel_requests", 1, 1'000'000));
    if (const auto timeout = params.count("timeout", 1, seconds_max).or_else([&] { return timeout_; })) {
      backend.others["timeouts"] = fmt::format("{{first_byte: {}s}}", *timeout);
    }
    deployment.retries = params.count("num_retries", 0, 1000).or_else([&] { return retries_; });
    deployment.order = params.count("order", 0, 1'000'000).value_or(INT64_MAX);
    for (Section* section : {&params, &info, &entry}) section->note_rest(reasons);
    return deployment;
  }

  /// Takes its name off the front of `model`.
  static Expected<const Provider*> take_provider(Section& params, std::string& model) {
    if (model.starts_with(from_environment)) return failure("its model comes from the environment");
    const std::string prefix = model.contains('/') ? model.substr(0, model.find('/')) : "";
    const std::string name =
        params.text("custom_llm_provider").value_or(prefix.empty() ? std::string{provider_of_bare(model)} : prefix);
    if (name.empty()) return failure("its model names no provider; write it like openai/{}", model);
    const Provider* provider = find_provider(name);
    if (!provider) return failure("the gate knows no OpenAI or Anthropic API for the provider {}", name);
    if (prefix == name) model.erase(0, name.size() + 1);
    // These tell LiteLLM how to call the model, and are not part of its name.
    for (const std::string_view route : {"responses/", "o_series/", "gpt5_series/"}) {
      if ((name == "openai" || name == "azure") && model.starts_with(route)) model.erase(0, route.size());
    }
    if (name == "fireworks_ai" && !model.contains('/') && !model.contains('*'))
      model.insert(0, "accounts/fireworks/models/");
    if (model.empty()) return failure("its model has no name");
    return provider;
  }

  Expected<void> read_address(Section& params, const Provider& provider, Backend& backend) {
    const auto credential = params.text("litellm_credential_name");
    if (credential && !credentials_.contains(*credential)) return failure("its credential is not in credential_list");
    Section shared{fmt::format("credential_list \"{}\"", credential.value_or("")),
                   credential ? std::vector{credentials_[*credential]} : std::vector<Setting>{}, draft_.notes};
    const auto read = [&](const char* key) {
      auto own = params.text(key);
      return shared.text(key).or_else([&] { return own; }).transform(setting_of);
    };
    const auto base = read("api_base").or_else([&] { return read("base_url"); });
    const std::string url = url_of(base.value_or(std::string{provider.url}), provider);
    const auto parsed = http::Url::parse(url);
    if (!parsed && !is_reference(url)) return failure("its api_base cannot be used: {}", parsed.error());
    if (parsed && parsed->path.empty())
      params.note("api_base", "has no path, so the gate adds /v1, which LiteLLM did not");
    backend.urls = {url};
    backend.key =
        read("api_key").value_or(provider.key_variable.empty() ? "" : fmt::format("${{{}}}", provider.key_variable));
    if (std::ranges::any_of(backend.key, [](char c) { return c < ' ' || c > '~'; })) {
      return failure("its api_key has a character that a header cannot hold");
    }
    backend.is_resident = provider.is_resident || looks_resident(url);
    if (provider.name == "anthropic") backend.others["dialect"] = "anthropic";
    if (credential && noted_credentials_.insert(*credential).second) shared.note_rest(reasons);
    return {};
  }

  static void read_price(Section& params, Section& info, Backend& backend) {
    for (const auto& [theirs, ours] : {std::pair{"input_cost_per_token", "input"},
                                       {"output_cost_per_token", "output"},
                                       {"cache_read_input_token_cost", "cached_input"},
                                       {"cache_creation_input_token_cost", "cache_write"}}) {
      for (Section* section : {&info, &params}) {
        const auto given = section->text(theirs);
        const auto price = given.and_then(price_of_a_million);
        if (price) backend.price[ours] = *price;
        if (given && !price) section->note(theirs, "not carried over, since it is not a price");
      }
    }
    if (backend.price.empty() || (backend.price.contains("input") && backend.price.contains("output"))) return;
    backend.price.clear();
    params.note("", "its price is not carried over, since the gate needs that of both input and output");
  }

  void read_aliases(Section& router) {
    for (const Setting& alias : router.entries("model_group_alias")) {
      const std::string group = (alias.is_map() ? alias["model"] : alias).text();
      if (groups_.contains(group) && !groups_.contains(alias.key()) && !group.contains('*')) {
        aliases_[group].push_back(pattern_of(alias.key()));
      } else {
        router.note("model_group_alias." + alias.key(), "not carried over, since it hides a model or leads to none");
      }
    }
  }

  void read_fallbacks(Section& section) {
    const auto add = [&](const std::string& key, const std::string& from, const std::vector<Setting>& targets) {
      for (const Setting& target : targets) {
        const std::string to = target.is_map() || target.is_list() ? "" : target.text();
        if ((from == "*" || groups_.contains(from)) && groups_.contains(to) && !to.contains('*')) {
          fallbacks_[from].push_back(to);
        } else {
          section.note(key,
                       fmt::format(R"(from "{}" to "{}" is not carried over, since one of them is not)", from, to));
        }
      }
    };
    for (const Setting& rule : section.items("fallbacks")) {
      if (!rule.is_map()) add("fallbacks", "*", {rule});
      for (const Setting& from : rule.is_map() ? rule.entries() : std::vector<Setting>{})
        add("fallbacks", from.key(), from.items());
    }
    add("default_fallbacks", "*", section.items("default_fallbacks"));
  }

  /// One that no other group has a claim to.
  [[nodiscard]] std::string name_for(const std::string& group, bool is_first) const {
    std::string base = group;
    for (std::size_t star = 0; (star = base.find('*')) != std::string::npos;) base.replace(star, 1, "any");
    std::string name = draft_.free_name(base);
    for (int number = 2; groups_.contains(name) && !(is_first && name == group); ++number) {
      name = draft_.free_name(fmt::format("{}-{}", base, number));
    }
    return name;
  }

  /// Deployments of a group that differ only in their address become replicas, and the rest fallbacks.
  std::vector<std::size_t> add_group(const std::string& group) {
    auto& deployments = groups_[group];
    std::ranges::stable_sort(deployments, {}, &Deployment::order);
    std::vector<std::size_t> added;
    for (Deployment& deployment : deployments) {
      const auto terms = [](const Backend& b) { return std::tie(b.is_resident, b.key, b.model, b.price, b.others); };
      const auto same = std::ranges::find_if(added, [&](std::size_t i) {
        return terms(draft_.backends[i]) == terms(deployment.backend) && firsts_[i]->order == deployment.order;
      });
      if (same == added.end()) {
        deployment.backend.name = name_for(group, added.empty());
        added.push_back(draft_.backends.size());
        firsts_.push_back(&deployment);
        draft_.backends.push_back(deployment.backend);
      } else if (auto& urls = draft_.backends[*same].urls; !std::ranges::contains(urls, deployment.backend.urls[0])) {
        urls.push_back(deployment.backend.urls[0]);
      }
    }
    Backend& first = draft_.backends[added.front()];
    first.aliases = aliases_[group];
    if (group.contains('*')) first.aliases.push_back(pattern_of(group));
    if (first.name != group && !group.contains('*'))
      note(group, fmt::format("clients must now call it \"{}\"", first.name));
    if (added.size() > 1 && firsts_[added[0]]->order == firsts_[added[1]]->order) {
      note(group,
           "its deployments differ in more than their address, so the load is not spread over them: the first "
           "serves, and the others are its fallbacks");
    }
    return added;
  }

  void add_backends() {
    // The gate tries patterns in order, and LiteLLM the most specific first.
    std::ranges::stable_sort(
        group_order_, {}, [](const std::string& group) { return group.contains('*') ? SIZE_MAX - group.size() : 0; });
    std::map<std::string, std::vector<std::size_t>> members;
    for (const auto& group : group_order_) members[group] = add_group(group);
    for (const auto& group : group_order_) {
      Backend& first = draft_.backends[members[group].front()];
      std::vector<std::size_t> next = members[group];
      for (const auto& to : fallbacks_[fallbacks_.contains(group) ? group : "*"]) next.append_range(members[to]);
      for (const std::size_t index : next) {
        const std::string& name = draft_.backends[index].name;
        if (name != first.name && !std::ranges::contains(first.fallback, name)) first.fallback.push_back(name);
      }
      if (first.fallback.size() > fallbacks_max) {
        first.fallback.resize(fallbacks_max);
        note(group, fmt::format("only its first {} fallbacks are carried over", fallbacks_max));
      }
      if (const auto retries = firsts_[members[group].front()]->retries) {
        first.others["attempts"] = std::to_string(std::min(1 + *retries + std::ssize(first.fallback), attempts_max));
      }
    }
  }

  void read_master_key(Section& general) {
    const auto key = general.text("master_key").transform(setting_of);
    if (key && (is_reference(*key) || key->size() >= key_length_min)) {
      draft_.admin_key = draft_.agent_key = *key;
    } else {
      general.note("master_key", fmt::format("{}, so this file has new keys for the admin and for clients",
                                             key ? "has under 16 characters" : "is not in the file"));
    }
  }

  void read_budget(Section& library) {
    const auto unpriced =
        std::ranges::count_if(draft_.backends, [](const Backend& each) { return each.price.empty(); });
    if (unpriced > 0) {
      draft_.notes.push_back(
          fmt::format("LiteLLM's own price list is not carried over; credit and budgets need a price on "
                      "every backend, and {} of them have none",
                      unpriced));
      return;
    }
    const auto given = library.text("max_budget");
    if (!given) return;
    const auto amount = store::parse_money(*given).value_or(0);
    const std::string period = library.text("budget_duration").value_or("");
    const bool is_day = period == "1d" || period == "24h";
    if (amount > 0 && period.empty()) {
      draft_.tenant["credit"] = store::format_money(amount);
    } else if (amount > 0 && (is_day || period == "30d" || period == "1mo")) {
      draft_.tenant["budget"] = fmt::format("{{{}: {}}}", is_day ? "day" : "month", store::format_money(amount));
    } else {
      library.note("max_budget", "not carried over; a budget is an amount above 0, for a day or a month");
    }
  }

  void note(const std::string& group, std::string_view what) {
    draft_.notes.push_back(fmt::format("\"{}\": {}", group, what));
  }

  Draft draft_;
  Section root_;
  std::map<std::string, Setting> credentials_;
  std::set<std::string> noted_credentials_;
  std::optional<std::int64_t> timeout_;
  std::optional<std::int64_t> retries_;
  std::vector<std::string> group_order_;
  std::map<std::string, std::vector<Deployment>> groups_;
  std::map<std::string, std::vector<std::string>> aliases_;
  std::map<std::string, std::vector<std::string>> fallbacks_;
  std::vector<const Deployment*> firsts_;  // What each backend was made from.
};

}  // namespace

Expected<Draft> read_litellm(const fs::path& file) try {
  Draft draft = Converter{load_all(file)}.convert();
  if (!draft.backends.empty()) return draft;
  return failure("{}: its model_list has no model that the gate can serve\n{}", file.string(),
                 fmt::join(draft.notes, "\n"));
} catch (const files::BadSetting& mistake) {
  return unexpected(std::string{mistake.what()});
}

}  // namespace linegate::setup
