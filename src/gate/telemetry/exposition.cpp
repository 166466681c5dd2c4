#include "gate/telemetry/exposition.hpp"

#include <map>
#include <numeric>

#include "gate/telemetry/telemetry.hpp"

namespace linegate::telemetry {
namespace {

/// Tallies, by their labels as written.
using Groups = std::map<std::string, Tally>;

std::string joined(std::string_view labels, std::string_view more) {
  return fmt::format("{}{}{}", labels, labels.empty() || more.empty() ? "" : ",", more);
}

struct Grouped {
  Groups outcomes;
  Groups decisions;
  Groups backends;
  Groups models;
  Groups models_and_errors;
  Tally all;

  void add(const Labels& labels, const Tally& tally) {
    const auto backend = Exposition::labels({{"line", labels.line}, {"backend", labels.backend}});
    const auto error = Exposition::labels({{"error_type", labels.error}});
    const auto status = std::to_string(labels.status);
    outcomes[joined(joined(Exposition::labels({{"path", labels.path}, {"code", status}}), backend), error)] += tally;
    if (labels.operation.empty()) return;
    all += tally;
    if (!labels.reason.empty()) {
      decisions[joined(
          backend,
          Exposition::labels({{"route", labels.route}, {"reason", labels.reason}, {"detour", labels.detour}}))] +=
          tally;
    }
    if (!labels.backend.empty()) backends[backend] += tally;
    const auto model = joined(Exposition::labels({{"gen_ai_operation_name", labels.operation},
                                                  {"gen_ai_provider_name", labels.provider},
                                                  {"gen_ai_request_model", labels.model}}),
                              backend);
    models[model] += tally;
    models_and_errors[joined(model, error)] += tally;
  }
};

template <class Number>
void expose(Exposition& out, const Groups& groups, Cell<Number> Tally::* member, std::string_view more = {}) {
  for (const auto& [labels, tally] : groups) out.sample(static_cast<Number>(tally.*member), joined(labels, more));
}

template <const auto& bounds>
void expose(Exposition& out, const Groups& groups, Histogram<bounds> Tally::* member, std::string_view more = {}) {
  for (const auto& [labels, tally] : groups) {
    const auto& [counts, sum] = tally.*member;
    const std::vector<double> plain(counts.begin(), counts.end());
    if (std::reduce(plain.begin(), plain.end()) > 0) out.sample(bounds, plain, sum, joined(labels, more));
  }
}

void expose_gen_ai(Exposition& out, const Grouped& by) {
  out.histogram("gen_ai_server_request_duration_seconds", "From a request's head to the last byte of its reply.");
  expose(out, by.models_and_errors, &Tally::duration);
  out.histogram("gen_ai_server_time_to_first_token_seconds", "From a request's head to its stream's first token.");
  expose(out, by.models, &Tally::first_token);
  out.histogram("gen_ai_server_time_per_output_token_seconds", "The mean time for a stream's tokens after its first.");
  expose(out, by.models, &Tally::per_token);
  out.histogram("gen_ai_client_token_usage", "Tokens in one request, as its backend reported them.");
  expose(out, by.models, &Tally::input_usage, R"(gen_ai_token_type="input")");
  expose(out, by.models, &Tally::output_usage, R"(gen_ai_token_type="output")");
}

void expose_work(Exposition& out, const Grouped& by) {
  expose(out.counter("linegate_requests_total", "Requests, by how they ended."), by.outcomes, &Tally::requests);
  expose(out.counter("linegate_decisions_total", "Requests, by where they went and why."), by.decisions,
         &Tally::requests);
  expose(out.counter("linegate_retries_total", "Attempts after a request's first, by the backend of its last."),
         by.backends, &Tally::retries);
  expose(out.histogram("linegate_wait_seconds", "From a request's head to its first attempt."), by.backends,
         &Tally::wait);
  out.counter("linegate_tokens_total", "Tokens charged for, estimates included. Input includes cached input.");
  expose(out, by.backends, &Tally::input_tokens, R"(kind="input")");
  expose(out, by.backends, &Tally::cached_tokens, R"(kind="cached_input")");
  expose(out, by.backends, &Tally::output_tokens, R"(kind="output")");
  expose(out.counter("linegate_cost_total", "The price of tokens and waste, in the operator's currency."), by.backends,
         &Tally::cost);
  out.counter("linegate_saved_total", "What models would have cost for Line A's answers.").sample(by.all.saved);
  expose(out.counter("linegate_energy_joules_total", "Time at a backend, times a slot's watts and the PUE."),
         by.backends, &Tally::joules);
  expose(out.counter("linegate_waste_seconds_total", "Slot time that clients threw away."), by.backends,
         &Tally::waste_seconds);
}

}  // namespace

std::string Exposition::labels(std::initializer_list<std::pair<std::string_view, std::string_view>> pairs) {
  std::string text;
  for (const auto& [name, value] : pairs) {
    if (value.empty()) continue;
    text.append(text.empty() ? "" : ",").append(name).append("=\"");
    for (const char c : value) {
      if (c == '"' || c == '\\' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  return text;
}

Exposition& Exposition::begin(std::string_view name, std::string_view type, std::string_view help) {
  name_ = name;
  text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return *this;
}

void Exposition::line(std::string_view suffix, std::string_view labels, double value) {
  text += labels.empty() ? fmt::format("{}{} {}\n", name_, suffix, value)
                         : fmt::format("{}{}{{{}}} {}\n", name_, suffix, labels, value);
}

void Exposition::sample(std::span<const double> bounds, std::span<const double> counts, double sum,
                        std::string_view labels) {
  double count = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const std::string bound = i < bounds.size() ? fmt::format(R"(le="{}")", bounds[i]) : R"(le="+Inf")";
    line("_bucket", joined(labels, bound), count += counts[i]);
  }
  line("_sum", labels, sum);
  line("_count", labels, count);
}

void expose_requests(Exposition& out, const Telemetry& telemetry) {
  Grouped grouped;
  for (const Recorder& recorder : telemetry.recorders()) {
    for (const Series* series : recorder.series()) grouped.add(series->labels, series->tally);
  }
  expose_gen_ai(out, grouped);
  expose_work(out, grouped);
  out.gauge("linegate_requests_in_flight", "Requests that have begun and not ended.").sample(telemetry.in_flight());

  const auto deliveries = telemetry.deliveries();
  out.counter("linegate_telemetry_delivered_total", "Requests written to the access log, or exported as spans.");
  out.sample(deliveries.lines_written, R"(output="access_log")");
  out.sample(deliveries.traces_exported, R"(output="traces")");
  out.counter("linegate_telemetry_dropped_total", "Requests that the access log or the collector never got.");
  out.sample(deliveries.lines_dropped, R"(output="access_log")");
  out.sample(deliveries.traces_dropped, R"(output="traces")");
}

}  // namespace linegate::telemetry
