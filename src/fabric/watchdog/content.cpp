#include "fabric/watchdog/content.hpp"

#include <utf8proc.h>

#include <bit>

#include "common/base/invariant.hpp"
#include "common/seal/seal.hpp"
#include "fabric/dialect/json_text.hpp"

namespace linegate::watchdog {
namespace {

using protocol::Modality;

// Raise this with any change to which text is read from a request, or to what a pack answers for it.
// The probes are a second guard, for a change that was not noticed.
constexpr int rule_version = 1;

constexpr std::size_t escape_bytes_max = 6;
// A cut can spoil a character or two beside it.
constexpr std::size_t end_bytes = classify::end_bytes_max + 16;

/// The nearest place in a raw string, at or before `at`, that is not inside an escape.
std::size_t cut_before(std::string_view raw, std::size_t at) noexcept {
  const std::size_t slash = raw.substr(at - escape_bytes_max, escape_bytes_max).rfind('\\');
  if (slash == raw.npos) return at;
  return raw.find_last_not_of('\\', at - escape_bytes_max + slash) + 1;
}

/// Appends the text that `raw` stands for, less a middle that no pack reads.
void append_ends(Buffer& out, std::string_view raw) {
  for (std::size_t reach = end_bytes * 5 / 4; raw.size() > 3 * reach; reach *= 3) {
    Buffer head;
    head.append(raw.substr(0, cut_before(raw, reach)));
    head.append("\"");
    const std::size_t before = out.size();
    dialect::append_unescaped(out, head.view().substr(0, head.size() - 1));
    const std::size_t between = out.size();
    dialect::append_unescaped(out, raw.substr(cut_before(raw, raw.size() - reach)));
    if (between - before >= end_bytes && out.size() - between >= end_bytes) return;
    out.erase(before, out.size() - before);
  }
  dialect::append_unescaped(out, raw);
}

std::vector<std::string> probes() {
  std::string preamble;
  for (int i = 0; i < 60; ++i) preamble += fmt::format("Rule {}: keep the quarterly report short and polite.\\n", i);
  return {
      R"("Waht dose of ibuprofen is safe, and is it covered by my insurance contract?")",
      R"("Sort a list in Python: x = [3, 1, 2]"},{"role":"user","content":"And backwards?")",
      R"([{"type":"text","text":"Résumé: ÜBER 東京"},{"type":"text","text":"What is the integral of x^2?"}])",
      fmt::format(R"("{}Can my landlord keep the deposit?")", preamble),
      fmt::format(R"("Which of these rules costs most? {}")", preamble),
  };
}

}  // namespace

Modality modality_of(const dialect::RequestFacts& facts) noexcept {
  if ((facts.images > 0) + (facts.sounds > 0) + (facts.documents > 0) > 1) return Modality::mixed;
  if (facts.images > 0) return Modality::image;
  if (facts.sounds > 0) return Modality::audio;
  return facts.documents > 0 ? Modality::document : Modality::text;
}

std::string_view text_to_label(const dialect::Turn& turn, Buffer& storage) {
  if (turn.count == 1 && turn.parts[0].size() <= 3 * end_bytes) return turn.text(storage);
  for (std::size_t i = 0; i < turn.count; ++i) {
    if (i > 0) storage.append("\n");
    append_ends(storage, turn.parts[i]);
  }
  return storage.view();
}

std::optional<Subject> subject_of(const classify::Pack& pack, const dialect::RequestFacts& facts) {
  std::optional<Subject> subject;
  for (std::size_t back = 0; facts.turn(back) && (!subject || subject->answer.follow_up); ++back) {
    Buffer storage;
    subject = {back, pack.label(text_to_label(*facts.turn(back), storage))};
  }
  return subject;
}

std::string rule_of(const classify::Pack& pack) {
  std::string seen = std::to_string(rule_version);
  for (const std::string& content : probes()) {
    Buffer body;
    body.append(fmt::format(R"({{"model":"auto","messages":[{{"role":"user","content":{}}}]}})", content));
    dialect::RequestFacts facts;
    INVARIANT(dialect::read_request(dialect::Endpoint::chat, body.view(), facts).has_value());
    const auto [back, answer] = *subject_of(pack, facts);
    seen += fmt::format(" {} {} {} {}", back, answer.label, answer.sure, std::bit_cast<std::uint32_t>(answer.score));
  }
  return seal::to_hex(seal::sha256(seen)).substr(0, 16);
}

std::string_view unicode_version() noexcept { return utf8proc_unicode_version(); }

}  // namespace linegate::watchdog
