#include "fabric/dialect/json.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace linegate::dialect {
namespace {

static_assert(Buffer::padding >= simdjson::SIMDJSON_PADDING);

// A parser keeps an index as large as its largest document, so larger ones than this get their own.
constexpr std::size_t shared_parser_bytes = 1 << 20;

simdjson::ondemand::parser& shared_parser() {
  thread_local auto parser = [] {
    simdjson::ondemand::parser fresh;
    if (fresh.allocate(shared_parser_bytes)) throw std::bad_alloc{};
    return fresh;
  }();
  return parser;
}

}  // namespace

json::Document::Document(std::string_view text)
    : document_((text.size() > shared_parser_bytes ? own_parser_.emplace() : shared_parser())
                    .iterate(text.data(), text.size(), text.size() + Buffer::padding)) {}

void append_unescaped(Buffer& out, std::string_view raw) {
  if (raw.empty()) return;
  // The parser copies whole vectors, so all that it may touch is committed, and so scrubbed.
  const std::size_t reach = raw.size() + Buffer::padding;
  auto* const begin = reinterpret_cast<std::uint8_t*>(out.room(reach).data());
  auto* end = begin;
  const simdjson::ondemand::raw_json_string source{reinterpret_cast<const std::uint8_t*>(raw.data())};
  const std::size_t made = shared_parser().unescape(source, end, true).error() ? 0 : end - begin;
  out.commit(reach);
  out.erase(out.size() - reach + made, reach - made);
}

std::string_view unescaped(std::string_view raw, Buffer& storage) {
  if (raw.find('\\') == std::string_view::npos) return raw;
  const std::size_t before = storage.size();
  append_unescaped(storage, raw);
  return storage.view().substr(before);
}

void append_escaped(Buffer& out, std::string_view text) {
  while (true) {
    const auto plain = std::ranges::find_if(text, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; });
    out.append({text.begin(), plain});
    if (plain == text.end()) return;
    out.append(*plain == '\n'  ? "\\n"
               : *plain >= ' ' ? std::string{'\\', *plain}
                               : fmt::format("\\u{:04x}", static_cast<int>(*plain)));
    text = {plain + 1, text.end()};
  }
}

std::string quoted(std::string_view text) {
  Buffer inside;
  append_escaped(inside, text);
  return fmt::format("\"{}\"", inside.view());
}

}  // namespace linegate::dialect
