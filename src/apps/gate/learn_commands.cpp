#include <fmt/ranges.h>

#include <memory>
#include <ranges>

#include "apps/gate/commands.hpp"
#include "fabric/dialect/json_text.hpp"
#include "gate/learn/replay.hpp"

namespace linegate {
namespace {

using learn::Forecast;

constexpr std::size_t templates_shown = 20;

struct LearnArguments {
  std::string log;
  std::string configuration;
  std::string min_age;
  std::optional<double> input_price;
  std::optional<double> output_price;
  bool json = false;

  [[nodiscard]] bool is_priced() const { return input_price || output_price; }
  [[nodiscard]] double cost(const Forecast::Tokens& tokens) const {
    return (tokens.input * input_price.value_or(0) + tokens.output * output_price.value_or(0)) / 1e6;
  }
};

Expected<learn::Settings> settings_of(const LearnArguments& given) {
  Expected<learn::Settings> settings;
  if (!given.configuration.empty())
    settings = files::read_settings(files::Setting::load(given.configuration), learn::read_settings);
  if (!settings || given.min_age.empty()) return settings;
  const auto age = files::read_settings(files::Setting::parse("age: " + dialect::quoted(given.min_age), ""),
                                        [](const files::Setting& root) { return root["age"].duration(); });
  if (!age) return failure("--min-age must be a number and a unit, such as 25h or 0s");
  settings->rules.min_age = *age;
  return settings;
}

void print_json(const Forecast& forecast, const LearnArguments& given) {
  const auto json_of_use = [](const Forecast::Use& use) {
    const templates::Spec& spec = use.source->spec();
    return fmt::format(R"({{"id":"{}","tenant":{},"ask":{},"answer":{},"hits":{},"differing":{}}})", use.source->id(),
                       dialect::quoted(use.tenant), dialect::quoted(spec.ask.front().view()),
                       dialect::quoted(spec.answer.view()), use.hits, use.differing);
  };
  const auto json_of_tokens = [&](const Forecast::Tokens& tokens) {
    return fmt::format(R"({{"input_tokens":{},"output_tokens":{},"cost":{}}})", tokens.input, tokens.output,
                       given.is_priced() ? fmt::to_string(given.cost(tokens)) : "null");
  };
  fmt::print(R"({{"requests":{},"share":{},"last_quarter_share":{},"cache_hits":{},"template_hits":{},"differing":{},)"
             R"("all":{},"saved":{},"templates":[{}],"notes":[{}]}})"
             "\n",
             forecast.requests, forecast.share(), forecast.last_quarter_share(), forecast.cache_hits,
             forecast.template_hits, forecast.differing, json_of_tokens(forecast.all), json_of_tokens(forecast.saved),
             fmt::join(forecast.templates | std::views::transform(json_of_use), ","),
             fmt::join(forecast.notes | std::views::transform(dialect::quoted), ","));
}

void print_text(const Forecast& forecast, const LearnArguments& given) {
  fmt::print("Line A would answer {:.1f}% of {} requests, and {:.1f}% of the last quarter.\n", 100 * forecast.share(),
             forecast.requests, 100 * forecast.last_quarter_share());
  fmt::print("  From the cache:       {}\n  From templates:       {}\n  Unlike the log's own: {}\n",
             forecast.cache_hits, forecast.template_hits, forecast.differing);
  fmt::print("It would save {} of {} input tokens and {} of {} output tokens", forecast.saved.input, forecast.all.input,
             forecast.saved.output, forecast.all.output);
  fmt::print("{}\n", given.is_priced()
                         ? fmt::format(": {:.4f} of {:.4f}.", given.cost(forecast.saved), given.cost(forecast.all))
                         : "; --input-price and --output-price give that in money.");
  if (!forecast.templates.empty()) fmt::print("\n{:>8}  Template\n", "Hits");
  for (const auto& use : forecast.templates | std::views::take(templates_shown)) {
    fmt::print("{:>8}  {}{}\n{:>11} {}\n", use.hits, dialect::quoted(use.source->spec().ask.front().view()),
               use.tenant.empty() ? "" : " for " + dialect::quoted(use.tenant), "->",
               dialect::quoted(use.source->spec().answer.view()));
  }
  if (forecast.templates.size() > templates_shown) fmt::print("--json lists all {}.\n", forecast.templates.size());
  if (!forecast.notes.empty()) fmt::print("\n{}\n", fmt::join(forecast.notes, "\n"));
}

int forecast_for(const LearnArguments& given) {
  const auto forecast =
      settings_of(given).and_then([&](const auto& settings) { return learn::replay(given.log, settings); });
  if (!forecast) return complain(forecast.error());
  given.json ? print_json(*forecast, given) : print_text(*forecast, given);
  return std::fflush(stdout) == 0 ? 0 : complain("cannot write the output");
}

}  // namespace

void add_learn_commands(CLI::App& app, int& exit_code) {
  const auto given = std::make_shared<LearnArguments>();
  auto* learn = app.add_subcommand("learn", "Report what Line A would take of a log of prompts and answers");
  learn->add_option("log", given->log, R"(JSON lines, like {"prompt": "...", "answer": "...", "time": "..."})")
      ->required();
  learn->add_option("-c,--config", given->configuration, "Use the templates, cache and learner settings of this file");
  learn->add_option("--min-age", given->min_age, "How long a template's evidence must span; default: 25h");
  learn->add_option("--input-price", given->input_price, "For a million tokens")->check(CLI::Range(0.0, 1e9));
  learn->add_option("--output-price", given->output_price, "For a million tokens")->check(CLI::Range(0.0, 1e9));
  learn->add_flag("--json", given->json, "Print JSON");
  learn->callback([given, &exit_code] { exit_code = forecast_for(*given); });
}

}  // namespace linegate
