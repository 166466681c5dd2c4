#include <nlohmann/json.hpp>

#include "fabric/classify/explain.hpp"
#include "gate/dashboard/views.hpp"
#include "gate/request/answer.hpp"
#include "gate/tenants/registry.hpp"

namespace linegate::dashboard {
namespace {

namespace errors = dialect::errors;
using Json = nlohmann::ordered_json;
using request::refusal;

struct Question {
  std::string prompt;
  std::string model{config::automatic};
  std::string tenant;
  std::string agent;
};

Expected<Question, dialect::Error> read_question(std::string_view body) {
  // Only strings are wanted, so nothing nested is built.
  const auto flat = [](int depth, Json::parse_event_t, Json&) { return depth <= 1; };
  const Json json = Json::parse(body, flat, false);
  Question question;
  const std::map<std::string, std::string*> fields{{"prompt", &question.prompt},
                                                   {"model", &question.model},
                                                   {"tenant", &question.tenant},
                                                   {"agent", &question.agent}};
  bool is_sound = json.is_object();
  for (const auto& [name, value] : json.items()) {
    is_sound = is_sound && fields.contains(name) && value.is_string();
    if (is_sound) *fields.at(name) = value.get<std::string>();
  }
  if (is_sound && !question.prompt.empty()) return question;
  return refusal(errors::invalid_request,
                 R"(The body is a JSON object of strings: "prompt", and if you like "model", "tenant" and "agent".)");
}

/// The first that fits the question and has a key.
tenants::Agent* find_agent(tenants::Registry& registry, const Question& question, WallTime now) {
  for (const auto& view : registry.list(now)) {
    if (!question.tenant.empty() && view.tenant->name() != question.tenant) continue;
    for (const auto& agent : view.agents) {
      if (!question.agent.empty() && agent.name != question.agent) continue;
      if (auto* found = registry.working_agent(view.tenant->name(), agent.name, now)) return found;
    }
  }
  return nullptr;
}

Json evidence_of(const request::Classifier& classifier, const request::Trail& trail, std::string_view prompt) {
  const bool escalated = trail.reason == request::reasons::second_tier;
  const auto why = classify::explain(classifier.pack, prompt, escalated ? classifier.encoder.get() : nullptr);
  if (!why) return {};
  Json json{{"score", trail.passage.score}, {"likeness_min", why->likeness_min}, {"words", why->words}};
  json["nearest"] = Json::array();
  for (const auto& [label, vote, likeness] : why->nearest) {
    json["nearest"].push_back({{"route", label}, {"vote", vote}, {"likeness", likeness}});
  }
  return json;
}

void add_destination(Json& json, const request::Request& request) {
  if (request.destination.route) json["route"] = request.destination.route->name;
  if (!request.trail.detour.empty()) json["detour"] = request.trail.detour;
  if (!request.destination.backend) return;
  const config::Backend& backend = request.destination.backend->settings;
  json["line"] = config::name_of(backend.line);
  json["backend"] = backend.name;
  json["model"] = backend.model.value_or(backend.name);
  json["fallbacks"] = Json::array();
  for (const request::Backend* fallback : request.fallbacks) json["fallbacks"].push_back(fallback->settings.name);
}

loop::Task<Json> follow(request::Request& request, std::string_view prompt) {
  Json json{{"tenant", request.agent->tenant().name()}, {"agent", request.agent->name()}};
  if (request::Answer answer{request}; answer.find_template()) {
    json["reason"] = answer.template_reason();
    json["line"] = "A";
    json["template"] = answer.found_template().id();
    json["answer"] = answer.template_text();
    co_return json;
  }
  request::Passed passed = co_await request::label(request);
  if (passed) passed = request::steer(request);
  if (!request.trail.reason.empty()) json["reason"] = request.trail.reason;
  add_destination(json, request);
  if (!passed) json["refusal"] = {{"code", passed.error().kind.code}, {"message", passed.error().message}};
  const auto& classifier = request.snapshot->classifier();
  if (classifier && request.facts.model == config::automatic) {
    co_await request.waiter.beside([&] { json["classifier"] = evidence_of(*classifier, request.trail, prompt); });
  }
  co_return json;
}

std::string chat_of(const Question& question) {
  const Json message{{"role", "user"}, {"content", question.prompt}};
  return Json{{"model", question.model}, {"temperature", 0}, {"messages", Json::array({message})}}.dump();
}

}  // namespace

loop::Task<Body> explain(request::Worker& worker, http::Exchange& exchange) {
  // An audit is drawn by the id, and never for this one.
  request::Request request{worker, exchange.waiter(), exchange, {0, UINT64_MAX}};
  request::drop_trail(request);
  Expected<Question, dialect::Error> question;
  std::string chat;
  co_await exchange.waiter().beside([&] {
    question = read_question(http::text_of(exchange.request().body()));
    if (!question) return;
    chat = chat_of(*question);
    request.agent = find_agent(worker.shared.tenants->registry(), *question, std::chrono::system_clock::now());
  });
  if (!question) co_return unexpected(std::move(question.error()));
  if (!request.agent) {
    co_return refusal(errors::not_found,
                      "A route depends on who asks, and no such tenant and agent has a working key.");
  }

  Buffer body;
  body.append(chat);
  if (auto read = dialect::read_request(dialect::Endpoint::chat, body.view(), request.facts); !read) {
    co_return refusal(errors::invalid_request, "{}", read.error());
  }
  const Json json = co_await follow(request, question->prompt);
  co_return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace linegate::dashboard
