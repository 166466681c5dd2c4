#include "gate/demo/script.hpp"

#include <fmt/format.h>

#include <vector>

#include "fabric/dialect/json_text.hpp"

namespace linegate::demo {
namespace {

enum class Manner : std::uint8_t { streamed, whole, greedy, impatient };

/// In a prompt, {} becomes a large number and {1} a small one.
struct Habit {
  Who who;
  double weight;
  Manner manner;
  std::vector<std::string_view> prompts;
};

const std::vector<Habit> habits{
    {clinic,
     15,
     Manner::streamed,
     {"What dose of paracetamol is safe for an adult with a fever?",
      "I have had a cough and a rash for days. What could it be?",
      "Can I take ibuprofen together with my blood pressure medication?", "What are the early symptoms of diabetes?"}},
    {clinic, 7, Manner::greedy, {"What are the side effects of antibiotics?", "How is a sprained ankle treated?"}},
    {bank,
     10,
     Manner::whole,
     {"Should I pay off my mortgage early or invest {} a month in an index fund?",
      "How does the interest rate affect the price of a bond?", "How are dividends taxed in a retirement account?"}},
    {bank,
     6,
     Manner::streamed,
     {"Can my landlord keep the deposit if I end the lease early?", "Is a verbal contract legally binding in court?"}},
    {shop, 18, Manner::greedy, {"Where is order {}?", "Track order {}"}},
    {shop, 9, Manner::greedy, {"Which payment cards do you accept?", "How long do I have to return a purchase?"}},
    {shop, 6, Manner::greedy, {"Reply with JSON alone, with the key parcel, for this note: parcel {} has arrived."}},
    {shop,
     8,
     Manner::streamed,
     {"Suggest a dinner recipe with rice and mushrooms for {1}", "Give me a pasta recipe for a dinner of {1}",
      "What is a good recipe for a dinner for {1} with lentils?", "Plan a weekend trip to Lisbon for {1} friends",
      "Plan a weekend trip to Kyoto for {1} people", "Plan a rainy weekend trip with {1} children"}},
    {studio,
     11,
     Manner::streamed,
     {"Write a Python function that returns the first {} prime numbers",
      "Why does my SQL query with a join return duplicate rows?",
      "How do I fix a segmentation fault in my C++ program?"}},
    {studio, 3, Manner::whole, {"Solve the equation 3x + 7 = {} for x", "What is the derivative of x^3 sin x?"}},
    {studio, 2, Manner::impatient, {"Explain step by step how to write a JSON parser in Python, with code"}},
    {trial,
     4,
     Manner::streamed,
     {"Write a short poem about the sea", "Who painted the ceiling of the Sistine Chapel?"}},
};

std::string body_of(std::string_view prompt, Manner manner) {
  const std::string_view options = manner == Manner::greedy  ? R"("temperature":0,)"
                                   : manner == Manner::whole ? ""
                                                             : R"("stream":true,)";
  return fmt::format(R"({{"model":"auto","max_tokens":{},{}"messages":[{{"role":"user","content":{}}}]}})",
                     manner == Manner::impatient ? 200 : 32, options, dialect::quoted(prompt));
}

}  // namespace

Call draw_call(std::mt19937& random) {
  std::vector<double> weights;
  weights.reserve(habits.size());
  for (const Habit& habit : habits) weights.push_back(habit.weight);
  const Habit& habit = habits[std::discrete_distribution<std::size_t>{weights.begin(), weights.end()}(random)];
  const std::string prompt = fmt::format(fmt::runtime(habit.prompts[random() % habit.prompts.size()]),
                                         1000 + random() % 9000, 2 + random() % 10);
  return {.who = habit.who, .body = body_of(prompt, habit.manner), .hangs_up = habit.manner == Manner::impatient};
}

Call lying_call() {
  return {.who = importer, .body = body_of("Summarise this month's catalogue", Manner::whole), .stamp = "bytes=40"};
}

}  // namespace linegate::demo
