#include "gate/batch/lines.hpp"

#include <map>

#include "common/base/text.hpp"
#include "common/files/text.hpp"
#include "common/seal/seal.hpp"
#include "fabric/dialect/json_text.hpp"
#include "fabric/translate/tree.hpp"

namespace linegate::batch {
namespace {

using translate::put;

constexpr std::size_t mistakes_max = 100;
constexpr std::size_t custom_id_bytes_max = 2048;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

auto mistake(std::string code, std::string message) { return unexpected(Mistake{std::move(code), std::move(message)}); }

Buffer begin_line(std::string_view request_id, std::string_view custom_id) {
  Buffer line;
  put(line, R"({"id":"batch_req_)", request_id, R"(","custom_id":")", custom_id, R"(","response":)");
  return line;
}

}  // namespace

Expected<Buffer> LineReader::next(std::uint64_t bytes_max) {
  Buffer line;
  for (bool more = true; more;) {
    if (Note note; at_ == record_.size()) {
      record_.release();
      at_ = 0;
      const auto read = records_->next(record_, note);
      if (!read) return unexpected(read.error());
      more = *read;
    }
    const std::string_view rest = record_.view().substr(at_);
    const auto end = rest.find('\n');
    if (line.size() <= bytes_max) line.append(rest.substr(0, end));
    at_ += end == std::string_view::npos ? rest.size() : end + 1;
    if (more && end == std::string_view::npos) continue;
    ++number_;
    if (line.size() > bytes_max) break;
    if (line.view().starts_with(byte_order_mark)) line.erase(0, byte_order_mark.size());
    if (line.view().find_first_not_of(" \t\r") != std::string_view::npos) break;
    line.erase(0, line.size());
  }
  return line;
}

Expected<Line, Mistake> read_line(std::string_view text, std::string_view url) {
  const translate::Tree tree{text};
  const auto& root = tree.root();
  if (!root.is_object()) {
    const bool is_text = files::is_utf8(text) && !text.contains('\0');
    return mistake(
        "invalid_json_line",
        is_text ? fmt::format("A line must be one whole JSON object, of at most {} values, ended by a line feed.",
                              translate::Tree::values_max)
                : "This line is not UTF-8; save the file as UTF-8.");
  }
  for (const auto* key : {"custom_id", "method", "url"}) {
    if (root[key].raw().empty())
      return mistake("missing_required_parameter", fmt::format("\"{}\" must be a string.", key));
  }
  if (!root["body"].is_object()) return mistake("missing_required_parameter", R"("body" must be an object.)");
  if (root["custom_id"].raw().size() > custom_id_bytes_max) {
    return mistake("invalid_custom_id", fmt::format("\"custom_id\" is longer than {} bytes.", custom_id_bytes_max));
  }
  if (!same_letters(root["method"].raw(), "POST")) return mistake("invalid_method", R"("method" must be "POST".)");
  if (Buffer storage; dialect::unescaped(root["url"].raw(), storage) != url) {
    return mistake("mismatched_url", fmt::format("\"url\" must be the batch's endpoint, {}.", url));
  }
  return Line{root["custom_id"].raw(), root["body"].json()};
}

Expected<Survey> survey(LineReader& lines, std::string_view url, std::uint64_t body_bytes_max) {
  Survey found;
  std::map<seal::Digest, std::uint32_t> first_uses;
  while (found.mistakes.size() < mistakes_max) {
    const auto text = lines.next(body_bytes_max);
    if (!text) return unexpected(text.error());
    if (text->empty()) break;
    if (++found.requests > requests_max) {
      found.mistakes.push_back({"too_many_tasks", fmt::format("A batch takes at most {} requests.", requests_max)});
      break;
    }
    auto line = text->size() <= body_bytes_max
                    ? read_line(text->view(), url)
                    : mistake("request_too_large", fmt::format("This line is larger than {} bytes.", body_bytes_max));
    if (Buffer storage; line) {
      const auto [use, is_first] =
          first_uses.emplace(seal::sha256(dialect::unescaped(line->custom_id, storage)), lines.number());
      if (is_first) continue;
      line = mistake("duplicate_custom_id", fmt::format("Line {} has the same \"custom_id\".", use->second));
    }
    found.mistakes.emplace_back(std::move(line.error())).line = lines.number();
  }
  if (found.requests == 0) found.mistakes.push_back({"empty_file", "The file has no requests."});
  return found;
}

Buffer answer_line(std::string_view request_id, std::string_view custom_id, int status, std::string_view body) {
  Buffer line = begin_line(request_id, custom_id);
  put(line, R"({"status_code":)", status, R"(,"request_id":")", request_id, R"(","body":)");
  if (const auto json = files::trim(body); json.starts_with('{') && json.ends_with('}')) {
    const std::size_t from = line.size();
    put(line, json);
    // In JSON a line break is only ever white space.
    std::replace_if(line.data() + from, line.data() + line.size(), [](char c) { return c == '\n' || c == '\r'; }, ' ');
  } else {
    put(line, R"({"error":{"type":"server_error","code":"backend_failed","message":"The reply was not JSON."}})");
  }
  put(line, "},\"error\":null}\n");
  return line;
}

Buffer error_line(std::string_view request_id, std::string_view custom_id, const Mistake& why) {
  Buffer line = begin_line(request_id, custom_id);
  put(line, R"(null,"error":{"code":")", why.code, R"(","message":)", dialect::quoted(why.message), "}}\n");
  return line;
}

}  // namespace linegate::batch
