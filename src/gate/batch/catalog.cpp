#include "gate/batch/catalog.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "common/files/file.hpp"
#include "common/seal/seal.hpp"
#include "gate/spool/disk.hpp"

namespace linegate::batch {
namespace {

namespace errors = dialect::errors;
namespace fs = std::filesystem;

constexpr std::size_t description_bytes_max = 1 << 20;

auto refusal(const dialect::ErrorKind& kind, std::string message) {
  return unexpected(dialect::Error{kind, std::move(message)});
}

template <class Stored>
Answer<Stored> find(const std::map<std::string, Stored>& all, TenantId tenant, const std::string& id) {
  const auto found = all.find(id);
  if (found != all.end() && found->second.tenant == tenant) return found->second;
  return refusal(errors::not_found, std::is_same_v<Stored, File> ? "No file has that id." : "No batch has that id.");
}

template <class Stored>
Answer<void> check_count(const std::map<std::string, Stored>& all, TenantId tenant) {
  const std::size_t count = std::ranges::count(all | std::views::values, tenant, &Stored::tenant);
  if (count < Catalog::tenant_objects_max) return {};
  return refusal(errors::request_too_large, fmt::format("A tenant can have at most {} of these at a time.", count));
}

/// Ids sort by age, so a page can follow an object that has been deleted.
template <class Stored, class Wanted>
Answer<std::string> list(const std::map<std::string, Stored>& all, TenantId tenant, const Page& page, Wanted wanted) {
  std::vector<const Stored*> found;
  for (const auto& [id, object] : all) {
    const bool follows = page.after.empty() || (page.oldest_first ? id > page.after : id < page.after);
    if (object.tenant == tenant && follows && wanted(object)) found.push_back(&object);
  }
  if (!page.oldest_first) std::ranges::reverse(found);
  const bool has_more = found.size() > page.limit;
  found.resize(std::min(found.size(), page.limit));
  std::string json = fmt::format(R"({{"object":"list","has_more":{},)", has_more);
  json += found.empty() ? R"("first_id":null,"last_id":null)"
                        : fmt::format(R"("first_id":"{}","last_id":"{}")", found.front()->id, found.back()->id);
  json += R"(,"data":[)";
  for (const Stored* object : found) json += (object == found.front() ? "" : ",") + shown(*object);
  return json + "]}";
}

}  // namespace

Expected<std::unique_ptr<Catalog>> Catalog::open(const fs::path& data, const fs::path& spool, Log log) {
  std::unique_ptr<Catalog> catalog{new Catalog{data / "batches", std::move(log)}};
  try {
    return catalog->load(spool).map([&] { return std::move(catalog); });
  } catch (const fs::filesystem_error& error) {
    return failure("{}: {}", error.path1().string(), error.code().message());
  }
}

Expected<void> Catalog::load(const fs::path& spool) {
  fs::create_directories(descriptions_);
  fs::permissions(descriptions_, fs::perms::owner_all);
  // Several gates may share a spool's folder, so each has a folder of its own there.
  if (!fs::exists(descriptions_ / "folder")) {
    if (auto saved = save("folder", "files-" + seal::random_key().substr(0, 16)); !saved) return saved;
  }
  const auto folder = files::read_file(descriptions_ / "folder", 64);
  if (!folder) return unexpected(folder.error());
  if (!folder->starts_with("files-")) return failure("{} is damaged", (descriptions_ / "folder").string());
  contents_ = spool / *folder;
  fs::create_directories(contents_);

  for (const auto& entry : fs::directory_iterator{descriptions_}) {
    if (entry.path().extension() != ".json") continue;
    const std::string id = entry.path().stem();
    const auto read = files::read_file(entry.path(), description_bytes_max).and_then([&](const std::string& text) {
      return id.starts_with("file") ? restore(text, files_[id]) : restore(text, batches_[id]);
    });
    if (!read) return failure("{}: {}; move it away to start without it", entry.path().string(), read.error());
  }
  for (const auto& entry : fs::directory_iterator{contents_}) delete_unless_needed(entry.path().filename());
  return {};
}

Expected<void> Catalog::save(std::string_view name, std::string text) const {
  const fs::path draft = descriptions_ / "draft";
  const int file = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  int error = file < 0 ? errno : spool::run_blocking({spool::Direction::write, file, text, 0});
  if (error == 0 && (fsync(file) != 0 || rename(draft.c_str(), (descriptions_ / name).c_str()) != 0)) error = errno;
  if (file >= 0) close(file);
  if (error == 0) error = sync_path(descriptions_);
  if (error != 0) return failure("{}: {}", (descriptions_ / name).string(), std::strerror(error));
  return {};
}

template <class Stored>
Expected<void> Catalog::commit(std::map<std::string, Stored>& into, const Stored& object) {
  return save(object.id + ".json", stored(object)).map([&] { into[object.id] = object; });
}

void Catalog::forget(const std::string& id) {
  unlink((descriptions_ / (id + ".json")).c_str());
  if (batches_.erase(id) == 0 && files_.erase(id) > 0) delete_unless_needed(id);
}

void Catalog::delete_unless_needed(const std::string& content_id) {
  const auto needs = [&](const Batch& batch) {
    return !batch.has_ended() &&
           (batch.input.id == content_id || batch.output.id == content_id || batch.errors.id == content_id);
  };
  if (files_.contains(content_id) || std::ranges::any_of(batches_ | std::views::values, needs)) return;
  unlink((contents_ / content_id).c_str());
  unfinished_.erase(content_id);
}

dialect::Error Catalog::disk_failed(std::string_view why) const {
  log_(fmt::format("files and batches: {}", why));
  return {errors::overloaded, "The gate cannot use its disk just now.", {}, 5s};
}

void Catalog::notify(std::function<void()> changed) {
  const std::lock_guard guard{mutex_};
  changed_ = std::move(changed);
}

std::string Catalog::fresh_id(std::string_view prefix) {
  last_made_ = std::max<std::int64_t>(last_made_ + 1, std::chrono::system_clock::now().time_since_epoch() / 1us);
  return fmt::format("{}{:014x}{}", prefix, last_made_, seal::random_key().substr(0, 12));
}

File Catalog::fresh_file(TenantId tenant) {
  File file{{fresh_id("file-"), tenant}};
  spool::randomize(file.key);
  return file;
}

Answer<void> Catalog::check_room(TenantId tenant, const Settings& settings) const {
  std::uint64_t bytes = 0;
  for (const auto* all : {&files_, &unfinished_}) {
    for (const auto& [id, file] : *all) bytes += file.tenant == tenant ? file.bytes : 0;
  }
  if (bytes <= settings.tenant_bytes) return {};
  return refusal(errors::request_too_large,
                 fmt::format("Your files would take more than {} bytes; delete some.", settings.tenant_bytes));
}

File Catalog::begin_file(TenantId tenant) {
  const std::lock_guard guard{mutex_};
  return fresh_file(tenant);
}

Answer<void> Catalog::grow(File& upload, std::uint64_t bytes, const Settings& settings) {
  upload.bytes += bytes;
  if (upload.bytes > file_bytes_max) {
    return refusal(errors::request_too_large, fmt::format("A file can have at most {} bytes.", file_bytes_max));
  }
  const std::lock_guard guard{mutex_};
  unfinished_[upload.id] = upload;
  return check_room(upload.tenant, settings);
}

Answer<void> Catalog::keep(File& upload, Seconds lifetime, const Settings& settings) {
  upload.created_at = seconds_now();
  upload.expires_at = upload.created_at + std::min(lifetime > 0 ? lifetime : INT64_MAX, settings.keep / 1s);
  const std::lock_guard guard{mutex_};
  if (auto room = check_count(files_, upload.tenant); !room) return room;
  if (const auto saved = commit(files_, upload); !saved) return unexpected(disk_failed(saved.error()));
  unfinished_.erase(upload.id);
  return {};
}

void Catalog::discard(const File& upload) {
  const std::lock_guard guard{mutex_};
  delete_unless_needed(upload.id);
}

Answer<File> Catalog::file(TenantId tenant, const std::string& id) {
  const std::lock_guard guard{mutex_};
  return find(files_, tenant, id);
}

Answer<void> Catalog::remove_file(TenantId tenant, const std::string& id) {
  const std::lock_guard guard{mutex_};
  return find(files_, tenant, id).map([&](const File& file) {
    unfinished_[id] = file;  // For as long as a batch still reads it.
    forget(id);
  });
}

Answer<std::string> Catalog::list_files(TenantId tenant, const Page& page) {
  const std::lock_guard guard{mutex_};
  return list(files_, tenant, page,
              [&](const File& file) { return page.purpose.empty() || file.purpose == page.purpose; });
}

Answer<Batch> Catalog::create(TenantId tenant, Payer payer, Order order, const Settings& settings) {
  const std::lock_guard guard{mutex_};
  const auto input = find(files_, tenant, order.input_file_id);
  if (!input) return unexpected(input.error());
  if (input->purpose != "batch")
    return refusal(errors::invalid_request, R"(The input file's purpose must be "batch".)");
  if (auto room = check_count(batches_, tenant).and_then([&] { return check_room(tenant, settings); }); !room) {
    return unexpected(room.error());
  }
  const Seconds now = seconds_now();
  Batch batch{{fresh_id("batch_"), tenant, now, now + settings.window / 1s}, std::move(payer)};
  spool::randomize({reinterpret_cast<std::uint8_t*>(&batch.request_prefix), sizeof batch.request_prefix});
  batch.endpoint = std::move(order.endpoint);
  batch.metadata = std::move(order.metadata);
  batch.output_lasts = std::min(order.output_lasts > 0 ? order.output_lasts : INT64_MAX, settings.keep / 1s);
  batch.input = *input;
  batch.output = fresh_file(tenant);
  batch.errors = fresh_file(tenant);
  if (const auto saved = commit(batches_, batch); !saved) return unexpected(disk_failed(saved.error()));
  if (changed_) changed_();
  return batch;
}

Answer<Batch> Catalog::batch(TenantId tenant, const std::string& id) {
  const std::lock_guard guard{mutex_};
  return find(batches_, tenant, id);
}

Answer<Batch> Catalog::cancel(TenantId tenant, const std::string& id) {
  const std::lock_guard guard{mutex_};
  auto batch = find(batches_, tenant, id);
  if (!batch || batch->reached.contains("cancelling")) return batch;
  if (batch->has_ended()) return refusal(errors::invalid_request, "This batch has ended, and cannot be cancelled.");
  batch->become("cancelling");
  if (const auto saved = commit(batches_, *batch); !saved) return unexpected(disk_failed(saved.error()));
  if (changed_) changed_();
  return batch;
}

Answer<std::string> Catalog::list_batches(TenantId tenant, const Page& page) {
  const std::lock_guard guard{mutex_};
  return list(batches_, tenant, page, [](const Batch&) { return true; });
}

std::vector<Batch> Catalog::tidy(const Settings& settings) {
  const std::lock_guard guard{mutex_};
  const Seconds now = seconds_now();
  std::vector<std::string> past;
  std::vector<Batch> unended;
  for (const auto& [id, file] : files_) {
    if (file.expires_at <= now) past.push_back(id);
  }
  for (const auto& [id, batch] : batches_) {
    if (!batch.has_ended()) {
      unended.push_back(batch);
    } else if (batch.reached.at(batch.status) + settings.keep / 1s <= now) {
      past.push_back(id);
    }
  }
  for (const auto& id : past) forget(id);
  return unended;
}

bool Catalog::is_full(TenantId tenant, const Settings& settings) {
  const std::lock_guard guard{mutex_};
  return !check_room(tenant, settings);
}

void Catalog::show_progress(const std::string& id, const Counts& counts, std::uint64_t result_bytes) {
  const std::lock_guard guard{mutex_};
  Batch& batch = batches_.at(id);
  batch.counts = counts;
  unfinished_.try_emplace(batch.output.id, batch.output).first->second.bytes = result_bytes;
}

Expected<void> Catalog::update(const std::string& id, const std::function<void(Batch&)>& change) {
  const std::lock_guard guard{mutex_};
  Batch batch = batches_.at(id);
  change(batch);
  if (!batch.has_ended()) return commit(batches_, batch);

  for (const auto& [file, kind] : {std::pair{&batch.output, "output"}, {&batch.errors, "error"}}) {
    if (file->bytes == 0) continue;
    file->filename = fmt::format("{}_{}.jsonl", id, kind);
    file->purpose = "batch_output";
    file->created_at = seconds_now();
    file->expires_at = file->created_at + batch.output_lasts;
    if (auto saved = commit(files_, *file); !saved) return saved;
  }
  // From now on, deleting a file deletes the only copy of its key.
  for (File* file : {&batch.input, &batch.output, &batch.errors}) file->key = {};
  return commit(batches_, batch).map([&] {
    unfinished_.erase(batch.output.id);
    for (const File* file : {&batch.input, &batch.output, &batch.errors}) delete_unless_needed(file->id);
  });
}

}  // namespace linegate::batch
