#include "gate/learn/replay.hpp"

#include <algorithm>
#include <random>
#include <ranges>

#include "fabric/dialect/essence.hpp"
#include "gate/learn/learner.hpp"
#include "gate/learn/log.hpp"

namespace linegate::learn {
namespace {

constexpr std::uint64_t bytes_a_token = 4;

class Player {
 public:
  Player(const Settings& settings, Forecast& forecast)
      : settings_(settings), forecast_(forecast), learner_(settings.rules) {}

  /// Whether Line A would have answered.
  bool play(const Logged& row, const dialect::RequestFacts& facts, WallTime now) {
    const templates::Question question{facts};
    const bool greedy = row.temperature.value_or(0) == 0;
    Buffer answer;
    const auto* source = find(settings_.written, row.tenant, question, answer);
    if (!source && greedy) source = find(*learner_.published(), row.tenant, question, answer);
    const bool differs = !row.is_text || answer.view() != row.answer;
    const bool audits = source && (*source)->is_learned() && std::bernoulli_distribution{settings_.audit}(random_);
    if (source && !audits) {
      auto& use = uses_.try_emplace({row.tenant, std::string{(*source)->id()}}, row.tenant, *source).first->second;
      ++use.hits;
      ++forecast_.template_hits;
      use.differing += differs;
      forecast_.differing += differs;
      return true;
    }
    if (!greedy) return false;
    const bool cached = from_cache(row, facts, now, !audits);
    if (question.prompt().empty() || !question.context()) return cached;
    const auto as_text = cached ? Lesson::Reply::repeated_text : Lesson::Reply::text;
    learner_.learn({.tenant = row.tenant,
                    .context = *question.context(),
                    .sample = {question.prompt(), row.answer},
                    .reply = row.is_text ? as_text : Lesson::Reply::other,
                    .backend = row.model,
                    .time = now,
                    .failed_audit = audits && differs ? std::string{(*source)->id()} : ""});
    return cached;
  }

  void finish() {
    forecast_.templates = uses_ | std::views::values | std::ranges::to<std::vector>();
    std::ranges::stable_sort(forecast_.templates, std::greater{}, &Forecast::Use::hits);
    std::size_t too_few = 0;
    std::size_t too_young = 0;
    learner_.for_each_school([&](const std::string&, School& school) {
      for (const Candidate& each : school.candidates() | std::views::values) {
        if (each.state == State::candidate) ++(each.evidence.suffices(0s) ? too_young : too_few);
      }
    });
    if (too_few > 0) {
      forecast_.notes.push_back(fmt::format(
          "Candidates that still lack their {} checks: {}. A longer log may promote them.", checks_needed(0), too_few));
    }
    if (too_young > 0) {
      forecast_.notes.push_back(
          fmt::format("Candidates that lack only the age: {}. Try a longer log, or --min-age.", too_young));
    }
  }

 private:
  static const std::shared_ptr<const templates::Template>* find(const Library& library, std::string_view tenant,
                                                                const templates::Question& question, Buffer& answer) {
    for (const auto* set : {library.of(tenant).get(), library.common.get()}) {
      if (const auto* source = set ? set->answer(question, answer) : nullptr) return source;
    }
    return nullptr;
  }

  /// After a miss, the row's answer is kept.
  bool from_cache(const Logged& row, const dialect::RequestFacts& facts, WallTime now, bool may_hit) {
    Buffer essence;
    essence.append(row.model);
    if (!dialect::append_essence(facts, essence)) return false;
    const cache::Key key{tenants_.try_emplace(row.tenant, tenants_.size()).first->second, seal::sha256(essence.view())};
    const auto found = cache_.find(key, dialect::Form::whole, settings_.cache.max_age, now);
    if (found.entry && may_hit) {
      ++forecast_.cache_hits;
      forecast_.differing += found.entry->reply.view() != row.answer;
      return true;
    }
    cache_.store(key, {.reply = row.answer, .stored = now, .expires = now + settings_.cache.max_age}, settings_.cache);
    return false;
  }

  const Settings& settings_;
  Forecast& forecast_;
  Learner learner_;
  cache::Cache cache_;
  std::mt19937 random_;  // With its usual seed, so that one log always gives one forecast.
  ByName<std::uint32_t> tenants_;
  std::map<std::pair<std::string, std::string>, Forecast::Use> uses_;
};

}  // namespace

Expected<Forecast> replay(const std::filesystem::path& log, Settings settings) {
  auto rows = read_log(log);
  if (!rows) return unexpected(rows.error());
  Forecast forecast{.requests = rows->size()};
  const auto timeless = std::ranges::find_if(*rows, [](const Logged& row) { return !row.time; });
  if (std::ranges::none_of(*rows, [](const Logged& row) { return row.time.has_value(); })) {
    settings.rules.min_age = 0s;
    forecast.notes.emplace_back(
        "The log has no times, so no cached reply expired and no template had to wait for its age.");
  } else if (timeless != rows->end()) {
    return failure("{}:{}: no \"time\", though other lines have one; give it to all or to none", log.string(),
                   timeless->line);
  }
  if (const auto unsaid = std::ranges::count_if(*rows, [](const Logged& row) { return !row.temperature; })) {
    forecast.notes.push_back(fmt::format(
        "Requests that give no temperature: {}. They count as temperature 0, which clients must send.", unsaid));
  }
  std::ranges::stable_sort(*rows, {}, &Logged::time);

  Player player{settings, forecast};
  const WallTime start = std::chrono::system_clock::now();
  for (std::size_t i = 0; i < rows->size(); ++i) {
    const Logged& row = (*rows)[i];
    Buffer body;
    body.append(row.body);
    dialect::RequestFacts facts;
    if (const auto read = dialect::read_request(dialect::Endpoint::chat, body.view(), facts); !read) {
      return failure("{}:{}: {}", log.string(), row.line, read.error());
    }
    const bool hit = player.play(row, facts, row.time.value_or(start));
    for (auto* tokens : {&forecast.all, hit ? &forecast.saved : nullptr}) {
      if (!tokens) continue;
      tokens->input += row.input_tokens.value_or(facts.input_tokens_likely());
      tokens->output += row.output_tokens.value_or((row.answer.size() + bytes_a_token - 1) / bytes_a_token);
    }
    forecast.last_quarter_hits += hit && i >= rows->size() * 3 / 4;
  }
  player.finish();
  return forecast;
}

}  // namespace linegate::learn
