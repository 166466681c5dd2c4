#include "gate/request/answer.hpp"

#include <algorithm>

#include "common/http/events.hpp"
#include "fabric/dialect/essence.hpp"
#include "fabric/dialect/json_text.hpp"
#include "fabric/templates/bundle.hpp"
#include "gate/request/on_node.hpp"
#include "gate/request/staging.hpp"

namespace linegate::request {
namespace {

using dialect::Finish;
using dialect::Form;
using learn::Consent;
using Reply = learn::Lesson::Reply;

constexpr std::size_t heard_bytes_max = 4 << 20;  // A longer reply is neither kept nor learned from.
// If the request that it waited for brings nothing, one more may lead; after that each goes by itself.
constexpr int waits_max = 2;

/// Whether the agent may use each line whose models a shared template was learned from.
bool may_share(const tenants::Agent& agent, const templates::Template& shared) noexcept {
  return std::ranges::all_of(std::array{tenants::Line::b, tenants::Line::c}, [&](tenants::Line line) {
    return !(shared.spec().lines >> std::to_underlying(line) & 1) || agent.may_use(line);
  });
}

bool may_use_templates(const tenants::Agent& agent) noexcept {
  return agent.may_use(tenants::Line::a) && agent.may_use_model(config::automatic);
}

/// `reply` lies in a `Buffer`.
dialect::Completion read_completion(dialect::Endpoint endpoint, Form form, std::string_view reply) {
  dialect::Completion said;
  if (form == Form::whole) said.read(endpoint, reply);
  for (http::EventSplitter splitter; form != Form::whole && !reply.empty();) {
    const std::size_t whole = splitter.next(reply);
    const std::string_view event = whole > 0 ? reply.substr(0, whole) : reply;
    Buffer joined;
    said.read(endpoint, http::data_of(event, joined));
    reply.remove_prefix(event.size());
  }
  return said;
}

}  // namespace

/// Hears a model's reply, and hands it to the cache and the learner before the client has the end of it.
class Answer::Keeper final : public Tap::Listener {
 public:
  Keeper(Request& request, Answer& answer)
      : request_(request), answer_(answer), backend_(*request.destination.backend) {
    request.sink.listener = this;
  }
  ~Keeper() override { request_.sink.listener = nullptr; }

  void hear_end(const relay::Attempt& attempt) override {
    // What a fallback says is not what the backend that was asked for would.
    is_good_ = attempt.result().status == 200 && !attempt.reply().failed() && request_.destination.backend == &backend_;
    usage_ = attempt.reply().usage(request_.facts.input_tokens_likely());
    control_.read(attempt.result().cache_control);
  }

  void hear(std::string_view bytes, bool last) override {
    too_long_ |= reply_.size() + bytes.size() > heard_bytes_max;
    too_long_ ? reply_.release() : reply_.append(bytes);
    if (last && is_good_ && !too_long_) {
      const auto said = read_completion(request_.facts.endpoint, dialect::form_of(request_.facts), reply_.view());
      if (key) store(said);
      if (lesson) teach(said);
    }
    if (last || too_long_) lead = nullptr;
  }

  /// The cache keeps a repeated prompt from the model, and so from the learner, which must still hear of an exception.
  void hear_again(const cache::Entry& entry) {
    Buffer reply;
    reply.append(entry.reply.view());
    take_answer(read_completion(request_.facts.endpoint, entry.form, reply.view()));
    if (lesson->reply == Reply::text) lesson->reply = Reply::repeated_text;
    request_.worker.shared.line_a->learner->submit(std::move(*lesson));
  }

  std::optional<cache::Key> key;
  cache::Cache::Lead lead;
  std::optional<learn::Lesson> lesson;

 private:
  void store(const dialect::Completion& said) {
    const auto& facts = request_.facts;
    const cache::Limits& limits = request_.snapshot->config().line_a.cache;
    // Only the client's own limit is part of the key. The gate adds one when credit is short.
    const bool complete = said.finish == Finish::stop || said.finish == Finish::tools ||
                          (said.finish == Finish::length && facts.output_limit);
    const bool says_nothing = said.is_whole && said.text.empty() && said.calls.empty();
    // Event streams carry no-cache by habit, to keep proxies from buffering them.
    const bool forbidden = control_.no_store || (control_.no_cache && !facts.stream);
    const Duration lifetime = std::min(limits.max_age, control_.max_age.value_or(Duration::max()));
    if (!complete || says_nothing || forbidden || lifetime == 0s) return;
    const WallTime now = request_.worker.now().wall;
    request_.worker.shared.line_a->cache.store(
        *key,
        {reply_.view(), dialect::form_of(facts), said.is_whole && facts.choices == 1, usage_, now, now + lifetime},
        limits);
  }

  void take_answer(const dialect::Completion& said) {
    // Unescaping reads up to a closing quote, which text that was joined from pieces lacks.
    Buffer closed;
    closed.append(said.text.view());
    closed.append("\"");
    Buffer storage;
    const std::string_view text = dialect::unescaped(closed.view().substr(0, said.text.size()), storage);
    const bool is_text = said.is_whole && said.calls.empty() && !control_.no_store;
    lesson->reply = is_text && said.finish == Finish::stop     ? Reply::text
                    : is_text && said.finish == Finish::length ? Reply::cut_text
                                                               : Reply::other;
    if (!control_.no_store) lesson->sample.answer = text.substr(0, learn::Learner::answer_bytes_max + 1);
    lesson->time = request_.worker.now().wall;
  }

  void teach(const dialect::Completion& said) {
    if (said.finish == Finish::none) return;
    take_answer(said);
    lesson->model = said.model.view();
    if (const auto* audited = answer_.template_;
        audited && !audited->spec().pinned && lesson->refutes(answer_.text_.view())) {
      audited->withdraw();
      lesson->failed_audit = audited->id();
    }
    request_.worker.shared.line_a->learner->submit(std::move(*lesson));
  }

  Request& request_;
  Answer& answer_;
  const Backend& backend_;
  Buffer reply_;
  dialect::Usage usage_;
  cache::Control control_;  // The backend's.
  bool is_good_ = false;
  bool too_long_ = false;
};

Answer::Answer(Request& request) noexcept : request_(request) {}
Answer::~Answer() = default;

bool Answer::is_automatic() const noexcept { return request_.facts.model == config::automatic; }

bool Answer::find_template() {
  if (!is_automatic()) return false;
  const tenants::Agent& agent = *request_.agent;
  const learn::Settings& settings = request_.snapshot->config().line_a;
  const cache::Control& control = request_.cache_control;
  // A learned answer is the model's at temperature 0, and at no other.
  const Consent consent =
      request_.facts.greedy && !control.no_store ? consent_of(agent.tenant().policy()) : Consent::none;
  if (consent == Consent::none && !settings.written.common && settings.written.own.empty()) return false;
  if (!may_use_templates(agent)) return false;

  const templates::Question question{request_.facts};
  const auto find_in = [&](const std::shared_ptr<const templates::Set>& set) {
    const auto* found = set ? set->answer(question, text_) : nullptr;
    template_ = found ? found->get() : nullptr;
    return found != nullptr;
  };
  if (question.prompt().empty()) return false;
  if (find_in(settings.written.of(agent.tenant().name())) || find_in(settings.written.common)) return true;
  if (consent == Consent::none) return false;

  learned_ = request_.worker.shared.line_a->learner->published();
  if (!find_in(learned_->of(agent.tenant().name())) && consent == Consent::sharing && find_in(learned_->common) &&
      !may_share(agent, *template_)) {
    template_ = nullptr;
  }
  if (!template_) {
    learned_ = nullptr;
    text_.release();
    return false;
  }
  const bool drawn = static_cast<double>(request_.id.low >> 11) * 0x1p-53 < settings.audit;
  const bool audited = drawn && !template_->spec().pinned && !control.only_if_cached;
  if (audited) request_.trail.detour = detours::audit;
  return control.reuses() && !audited;
}

bool Answer::is_in_reserve() const noexcept { return template_ && request_.cache_control.reuses(); }

bool Answer::prepare() {
  const auto& facts = request_.facts;
  const tenants::Tenant& tenant = request_.agent->tenant();
  const Consent consent = is_automatic() ? consent_of(tenant.policy()) : Consent::none;
  if ((!facts.greedy && consent == Consent::none) || tenant.policy().retention == tenants::Retention::none ||
      request_.cache_control.no_store) {
    return request_.cache_control.only_if_cached;
  }
  const Backend& backend = *request_.destination.backend;
  const auto keeper = [&]() -> Keeper& {
    if (!keeper_) keeper_ = std::make_unique<Keeper>(request_, *this);
    return *keeper_;
  };

  if (const templates::Question question{facts}; consent != Consent::none && !question.prompt().empty()) {
    const auto* route = request_.destination.route;
    if (route && route->name == "unknown" && question.prompt().size() <= learn::Unfamiliar::prompt_bytes_max) {
      request_.worker.shared.line_a->learner->submit(
          learn::Stray{tenant.name(), question.prompt(), request_.worker.now().wall});
    }
    if (facts.greedy && question.context()) {
      keeper().lesson = {.tenant = tenant.name(),
                         .shares = consent == Consent::sharing,
                         .context = *question.context(),
                         .sample = {.prompt = question.prompt()},
                         .backend = backend.settings.name,
                         .line = std::to_underlying(backend.settings.line)};
    }
  }

  // A stored response has an id that later requests build on or delete, so it is never another's answer.
  const bool has_state = facts.endpoint == dialect::Endpoint::responses && (facts.stores || !facts.stored_ids.empty());
  if (facts.greedy && dialect::facts_of(facts.endpoint).generates && !has_state &&
      request_.agent->may_use(tenants::Line::a) &&
      facts.body.size() <= request_.snapshot->config().line_a.cache.entry_bytes_max()) {
    Buffer essence;
    const auto add = [&](std::string_view piece) {
      essence.append(piece);
      essence.append({"\0", 1});
    };
    add(backend.settings.name);
    add(backend.escaped_model);
    add(adapter_of(request_));
    for (const auto& replica : backend.settings.replicas) {
      const http::Url& url = replica.origin.url;
      for (const auto* piece : {&url.authority, &url.path, &url.query}) add(*piece);
    }
    for (const auto piece : {request_.head.path, request_.head.query, request_.head.fields}) add(piece);
    if (dialect::append_essence(facts, essence)) keeper().key = {tenant.id(), seal::sha256(essence.view())};
  }
  return (keeper_ && keeper_->key) || request_.cache_control.only_if_cached;
}

loop::Task<Expected<bool, dialect::Error>> Answer::find_cached() {
  const cache::Control& control = request_.cache_control;
  const cache::Limits& limits = request_.snapshot->config().line_a.cache;
  const Duration max_age = std::min(limits.max_age, control.max_age.value_or(Duration::max()));
  const Instant deadline = request_.worker.loop.now() + limits.wait_max;
  // An audit must reach the model.
  for (int waits = 0; keeper_ && keeper_->key && control.reuses() && !template_; ++waits) {
    auto found = request_.worker.shared.line_a->cache.find(*keeper_->key, dialect::form_of(request_.facts), max_age,
                                                           request_.worker.now().wall);
    cached_ = std::move(found.entry);
    if (cached_) co_return true;
    // Nobody should have to wait for a line of a batch, which runs only when a backend is idle.
    if (!request_.background) keeper_->lead = std::move(found.lead);
    if (!found.follow || waits == waits_max || control.only_if_cached) break;
    if (needs_spool(request_)) {
      if (Passed parked = co_await park(request_); !parked) co_return unexpected(std::move(parked.error()));
    }
    found.follow->notify(request_.waiter.waker());
    loop::Io io = loop::Io::ok;
    while (io == loop::Io::ok && !found.follow->done()) io = co_await request_.waiter.wait(deadline);
    if (io == loop::Io::timed_out) break;
    if (io != loop::Io::ok) co_return unexpected(stopping());
  }
  if (request_.body.is_parked()) {
    if (Passed back = co_await recall(request_); !back) co_return unexpected(std::move(back.error()));
  }
  if (!control.only_if_cached) co_return false;
  co_return refusal(dialect::errors::backend_timeout, "No cached reply fits, and Cache-Control says only-if-cached.");
}

loop::Task<> Answer::send() {
  if (cached_ && keeper_->lesson) keeper_->hear_again(*cached_);
  keeper_ = nullptr;
  note_line_a(request_, cached_ ? reasons::cache : template_reason(),
              cached_ ? cached_->usage
                      : dialect::Usage{.input = request_.facts.input_tokens_likely(), .output = text_.size() / 4});
  request_.destination.backend = nullptr;
  if (const Passed passed = co_await admit_free(request_); !passed) co_return co_await refuse(request_, passed.error());
  const ledger::Now now = request_.worker.now();
  if (!std::exchange(request_.paid, true)) {
    std::move(request_.hold).settle(request_.snapshot->line_a_tariff(), {.request = request_.id}, now);
  }

  Tap& sink = request_.sink;
  for (const auto& [name, value] : request_.labels()) sink.add_field(name, value);
  sink.add_field("Linegate-Line", "A");
  if (template_) sink.add_field("Linegate-Template", template_->id());
  if (cached_) sink.add_field("Age", fmt::format_int{std::max<Duration>(now.wall - cached_->stored, 0s) / 1s}.c_str());

  const Form form = dialect::form_of(request_.facts);
  const std::string_view type = form == Form::whole ? "application/json" : "text/event-stream";
  if (form != Form::whole) sink.add_field("Cache-Control", "no-cache");
  if (cached_ && cached_->form == form) co_return void(co_await sink.reply(200, type, cached_->reply.view()));

  Buffer body;
  write(body, now.wall);
  co_await sink.reply(200, type, body.view());
}

void Answer::write(Buffer& out, WallTime now) {
  const dialect::Endpoint endpoint = request_.facts.endpoint;
  dialect::Completion said;
  if (cached_) {
    text_.append(cached_->reply.view());
    said = read_completion(endpoint, cached_->form, text_.view());
  } else {
    dialect::append_escaped(said.text, text_.view());
  }
  if (said.model.empty()) said.model.append(config::automatic);
  dialect::append_completion(
      out, endpoint, dialect::form_of(request_.facts), said,
      {request_.id_text(), now.time_since_epoch() / 1s, cached_ ? cached_->usage : dialect::Usage{}});
}

loop::Task<> publish_templates(Request& request, std::string_view known) {
  const tenants::Agent& agent = *request.agent;
  const learn::Settings& settings = request.snapshot->config().line_a;
  const Consent consent = consent_of(agent.tenant().policy());
  const auto learned = request.worker.shared.line_a->learner->published();
  templates::Bundle bundle{.max_age = settings.client_max_age, .audit = settings.audit};
  std::string tag;
  Buffer body;
  bool unchanged = false;
  co_await request.waiter.beside([&] {
    bundle.sets = {settings.written.of(agent.tenant().name()), settings.written.common};
    if (consent != Consent::none) bundle.sets.push_back(learned->of(agent.tenant().name()));
    if (consent == Consent::sharing && learned->common) {
      auto allowed = learned->common->all();
      std::erase_if(allowed, [&](const auto& each) { return !may_share(agent, *each); });
      bundle.sets.push_back(std::make_shared<templates::Set>(std::move(allowed)));
    }
    std::erase_if(bundle.sets,
                  [&](const auto& set) { return !set || set->all().empty() || !may_use_templates(agent); });
    std::uint64_t digest = templates::mix(bundle.max_age.count(), std::bit_cast<std::uint64_t>(bundle.audit));
    for (const auto& set : bundle.sets) digest = templates::mix(digest, set->digest());
    tag = fmt::format("\"{}\"", templates::hex_of(digest));
    unchanged = known.contains(tag);
    if (!unchanged) body = bundle.json();
  });
  for (const auto& [name, value] : request.labels()) request.sink.add_field(name, value);
  request.sink.add_field("ETag", tag);
  request.sink.add_field("Cache-Control", fmt::format("private, max-age={}", bundle.max_age / 1s));
  co_await request.sink.reply(unchanged ? 304 : 200, "application/json", body.view());
}

}  // namespace linegate::request
