#include "gate/batch/work.hpp"

#include "gate/batch/shelf.hpp"
#include "gate/store/failure.hpp"

namespace linegate::batch {

Expected<std::unique_ptr<Work>> Work::open(Catalog& catalog, Batch batch, std::uint64_t body_bytes_max) {
  std::unique_ptr<Work> work{new Work{catalog, std::move(batch)}};
  Batch& its = work->batch_;
  if (its.counts.total == 0) {
    const auto good = work->validate(body_bytes_max);
    if (!good) return unexpected(good.error());
    if (!*good) return nullptr;
  }
  its.counts = {.total = its.counts.total};
  work->done_.resize(its.counts.total);
  return work->recover(its.output, work->output_, true)
      .and_then([&] { return work->recover(its.errors, work->errors_, false); })
      .and_then([&] { return work->rewind(); })
      .map([&] {
        work->show_progress();
        return std::move(work);
      });
}

Expected<bool> Work::validate(std::uint64_t body_bytes_max) {
  const auto found = rewind().and_then([&] { return survey(*input_, batch_.endpoint, body_bytes_max); });
  if (!found) return unexpected(found.error());
  const bool good = found->mistakes.empty();
  if (good) batch_.counts.total = found->requests;
  const auto change = [&](Batch& batch) {
    batch.counts = batch_.counts;
    batch.mistakes = found->mistakes;
    if (!good || batch.status == "validating") batch.become(good ? "in_progress" : "failed");
  };
  return catalog_.update(batch_.id, change).map([&] { return good; });
}

Expected<void> Work::recover(const File& file, std::unique_ptr<Records>& records, bool succeeded) {
  auto opened = Records::open(catalog_.content_of(file, batch_.id), Records::Mode::append);
  if (!opened) return unexpected(opened.error());
  records = std::move(*opened);
  while (true) {
    Buffer text;
    Note note;
    const auto read = records->next(text, note);
    if (!read) return unexpected(read.error());
    if (!*read) return {};
    count(note, succeeded);
  }
}

Expected<void> Work::rewind() {
  return Records::open(catalog_.content_of(batch_.input), Records::Mode::read).map([&](auto records) {
    input_.emplace(std::move(records));
  });
}

Expected<Work::Next> Work::next() {
  const std::lock_guard guard{mutex_};
  while (next_line_ < done_.size()) {
    auto text = input_ ? input_->next() : failure("its input could not be read");
    if (text && text->empty()) text = failure("{}: it is cut short", catalog_.content_of(batch_.input).path.string());
    if (!text) {
      input_.reset();  // The reader has lost its place.
      return unexpected(text.error());
    }
    if (const auto line = next_line_++; !done_[line]) return Next{std::move(*text), line};
  }
  return Next{};
}

void Work::count(const Note& note, bool succeeded) {
  done_.at(note.line) = true;
  Counts& counts = batch_.counts;
  ++(succeeded ? counts.completed : counts.failed);
  counts.input_tokens += note.input_tokens;
  counts.cached_tokens += note.cached_tokens;
  counts.output_tokens += note.output_tokens;
}

void Work::show_progress() { catalog_.show_progress(batch_.id, batch_.counts, output_->bytes() + errors_->bytes()); }

Expected<void> Work::record(std::string_view result, const Note& note, bool succeeded) {
  const std::lock_guard guard{mutex_};
  return (succeeded ? output_ : errors_)->append(result, note).map([&] {
    count(note, succeeded);
    show_progress();
  });
}

bool Work::is_done() {
  const std::lock_guard guard{mutex_};
  return batch_.counts.completed + batch_.counts.failed == batch_.counts.total;
}

Expected<void> Work::end(std::string_view status) {
  const auto change = [&](Batch& batch) {
    batch.output.bytes = output_->bytes();
    batch.errors.bytes = errors_->bytes();
    const bool cancelled = batch.status == "cancelling";
    if (!cancelled) batch.become("finalizing");
    batch.become(cancelled ? "cancelled" : status);
  };
  return output_->sync().and_then([&] { return errors_->sync(); }).and_then([&] {
    return catalog_.update(batch_.id, change);
  });
}

// After a failure, the next gate takes it unreleased.
void Work::release() {
  std::ignore = store::attempt([&] { catalog_.content_of(batch_.output).shelf->release(batch_.id); });
}

}  // namespace linegate::batch
