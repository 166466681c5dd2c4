#include "fabric/classify/train.hpp"

#include <algorithm>
#include <unordered_map>

#include "fabric/classify/calibrate.hpp"
#include "fabric/classify/parallel.hpp"
#include "fabric/classify/topics.hpp"
#include "fabric/classify/vectors.hpp"

namespace linegate::classify {
namespace {

constexpr std::size_t validation_folds = 5;

struct Course {
  /// Has its labels and nothing learnt.
  PackData blank;
  std::vector<Sample> samples;

  [[nodiscard]] Samples all() const {
    Samples pointers;
    for (const Sample& sample : samples) pointers.push_back(&sample);
    return pointers;
  }

  [[nodiscard]] Expected<PackData> teach(const Samples& chosen, const Encoder& encoder) const {
    return topics_of(blank, chosen, encoder).map([&](const std::vector<Topic>& topics) {
      PackData pack = blank;
      fit_heads(pack, chosen, topics);
      calibrate(pack, chosen, topics);
      return pack;
    });
  }
};

Expected<void> study(const Model& model, Sample& sample) {
  const Excerpt excerpt = excerpt_of(sample.text);
  Reading reading;
  model.lexicon->read(excerpt, reading);
  sample.meaning.assign(reading.meaning.all().begin(), reading.meaning.all().end());
  normalise(sample.meaning);
  sample.grams.assign(reading.grams.all().begin(), reading.grams.all().end());
  Embedding embedding;
  return model.lexicon->embed(excerpt, *model.encoder, embedding).map([&] {
    sample.embedding.assign(embedding.all().begin(), embedding.all().end());
  });
}

Expected<Course> course_of(const Model& model, std::span<const Example> examples, bool reject) {
  Course course{.blank = {.lexicon = model.lexicon}};
  auto& labels = course.blank.labels;
  std::unordered_map<std::string_view, std::uint32_t> classes;
  bool has_unknown = false;
  for (const Example& example : examples) {
    if (means_unknown(example.label)) {
      has_unknown = true;
    } else if (classes.emplace(example.label, labels.size()).second) {
      labels.push_back(example.label);
    }
  }
  if (labels.empty()) return failure("there is nothing to learn; give examples of at least one label but unknown");
  if (labels.size() > labels_max) {
    return failure("the examples have {} labels, and the limit is {}; check that text and label are not swapped",
                   labels.size(), labels_max);
  }
  course.blank.classes = labels.size() + (has_unknown ? 1 : 0);
  course.blank.rejects = reject || has_unknown;
  for (const Example& example : examples) {
    const auto found = classes.find(example.label);
    course.samples.push_back(
        {example.text, found == classes.end() ? static_cast<std::uint32_t>(labels.size()) : found->second});
  }
  return in_parallel(examples.size(), [&](std::size_t i) { return study(model, course.samples[i]); }).map([&] {
    return std::move(course);
  });
}

}  // namespace

Expected<Pack> train(const Model& model, std::span<const Example> examples, bool reject) {
  return course_of(model, examples, reject)
      .and_then([&](const Course& course) { return course.teach(course.all(), *model.encoder); })
      .map(seal);
}

Expected<Outcome> run_cascade(const Pack& pack, std::string_view text, const Encoder* encoder) {
  Expected<Answer> answer = pack.label(text);
  const bool escalated = encoder && !answer->sure;
  if (escalated) answer = pack.label_fully(text, *encoder);
  return answer.map(
      [&](const Answer& last) { return Outcome{std::string{pack.name_of(last.label)}, last.score, escalated}; });
}

Expected<std::vector<Outcome>> cross_validate(const Model& model, std::span<const Example> examples, bool reject,
                                              bool escalate) {
  if (examples.size() < 2) return failure("one example cannot be checked against others; give more");
  const auto course = course_of(model, examples, reject);
  if (!course) return unexpected(course.error());
  const auto hands = deal(course->all(), validation_folds);
  std::vector<Outcome> outcomes(examples.size());
  for (std::size_t fold = 0; fold < std::min(validation_folds, examples.size()); ++fold) {
    Samples kept;
    for (std::size_t i = 0; i < hands.size(); ++i) {
      if (hands[i] != fold) kept.push_back(&course->samples[i]);
    }
    auto taught = course->teach(kept, *model.encoder);
    if (!taught) return unexpected(taught.error());
    const Pack pack{std::make_shared<const PackData>(std::move(*taught))};
    const auto judged = in_parallel(hands.size(), [&](std::size_t i) -> Expected<void> {
      if (hands[i] != fold) return {};
      return run_cascade(pack, examples[i].text, escalate ? model.encoder.get() : nullptr).map([&](Outcome outcome) {
        outcomes[i] = std::move(outcome);
      });
    });
    if (!judged) return unexpected(judged.error());
  }
  return outcomes;
}

}  // namespace linegate::classify
