#include "fabric/classify/examples.hpp"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "common/files/csv.hpp"
#include "common/files/file.hpp"
#include "common/files/text.hpp"

namespace linegate::classify {
namespace {

namespace fs = std::filesystem;
using Examples = std::vector<Example>;
using Json = nlohmann::json;

constexpr std::size_t file_bytes_max = 1 << 30;

Expected<Examples> read_table(const fs::path& file, std::string bytes, Columns columns) {
  const bool labelled = columns == Columns::text_and_label;
  auto csv = files::CsvReader::parse(
      std::move(bytes), file, labelled ? std::vector<std::string>{"text", "label"} : std::vector<std::string>{"text"});
  if (!csv) return unexpected(csv.error());
  Examples examples;
  for (auto more = csv->next(); !more || *more; more = csv->next()) {
    if (!more) return unexpected(more.error());
    examples.push_back({std::string{csv->text(0)}, std::string{labelled ? csv->text(1) : ""}, csv->line()});
  }
  return examples;
}

Expected<std::string> member_of(const Json& row, const std::string& name) {
  auto found = row.find(name);
  for (auto other = row.begin(); found == row.end() && other != row.end(); ++other) {
    if (files::lower_case(files::trim(other.key())) == name) found = other;
  }
  if (found == row.end() || found->is_null()) return failure("no \"{}\"; add it, or remove the line", name);
  if (found->is_structured()) return failure("\"{}\" must be one piece of text, not a list or an object", name);
  return found->is_string() ? std::string{files::trim(found->get_ref<const std::string&>())} : found->dump();
}

Expected<Example> example_in(std::string_view line, Columns columns) {
  const Json row = Json::parse(line, nullptr, false);
  if (!row.is_object())
    return failure(R"(not a JSON object; write one like {{"text": "...", "label": "..."}} on each line)");
  auto text = member_of(row, "text");
  if (!text) return unexpected(text.error());
  if (columns == Columns::text) return Example{std::move(*text)};
  return member_of(row, "label").map([&](std::string label) { return Example{std::move(*text), std::move(label)}; });
}

template <class Parse>
Expected<Examples> read_lines(const fs::path& file, std::string_view bytes, Parse parse) {
  Examples examples;
  for (std::size_t number = 1; !bytes.empty(); ++number) {
    const auto line = files::take_line(bytes);
    if (!files::is_utf8(line)) return files::not_utf8(file.string(), number);
    if (line.empty()) continue;
    Expected<Example> example = parse(line);
    if (!example) return failure("{}:{}: {}", file.string(), number, example.error());
    example->line = number;
    examples.push_back(std::move(*example));
  }
  return examples;
}

Expected<Examples> read_any(const fs::path& file, Columns columns) {
  auto bytes = files::read_file(file, file_bytes_max);
  if (!bytes) return unexpected(bytes.error());
  const auto extension = files::lower_case(file.extension().string());
  if (files::trim(files::without_bom(*bytes)).starts_with('{') || extension == ".jsonl" || extension == ".json") {
    return read_lines(file, *bytes, [&](auto line) { return example_in(line, columns); });
  }
  if (extension == ".txt" && columns == Columns::text) {
    return read_lines(file, *bytes, [](auto line) { return Example{std::string{line}}; });
  }
  return read_table(file, std::move(*bytes), columns);
}

/// A label without regard to letter case, Unicode form or a closing full stop.
std::string key_of(const std::string& label) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> folded{
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(label.c_str())), std::free};
  std::string key = folded ? std::string{reinterpret_cast<const char*>(folded.get())} : label;
  if (key.ends_with('.')) key.pop_back();
  return key;
}

}  // namespace

bool means_unknown(std::string_view label) {
  const auto name = files::lower_case(label);
  return name == "unknown" || name == "oos";
}

Expected<Examples> read_examples(const fs::path& file, Columns columns) {
  auto examples = read_any(file, columns);
  if (!examples || columns == Columns::text) return examples;
  std::unordered_map<std::string, std::string> spellings;
  for (Example& example : *examples) {
    if (example.text.empty() || example.label.empty()) {
      return failure("{}:{}: the {} is empty; fill it in, or remove the row", file.string(), example.line,
                     example.text.empty() ? "text" : "label");
    }
    // "Billing" and "billing" are one label, spelt as it first was.
    example.label = spellings.emplace(key_of(example.label), example.label).first->second;
  }
  return examples;
}

}  // namespace linegate::classify
