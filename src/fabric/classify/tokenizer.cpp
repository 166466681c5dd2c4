#include "fabric/classify/tokenizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/files/text.hpp"

namespace linegate::classify {
namespace {

enum class Kind : std::uint8_t { letter, dropped, space, alone, not_ascii };

constexpr std::array<Kind, 256> kind_of_byte = [] {
  std::array<Kind, 256> kinds{};
  for (int c = 0; c < 256; ++c) {
    const bool letter = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    kinds[c] = letter ? Kind::letter : c < ' ' || c == 0x7F ? Kind::dropped : Kind::alone;
    if (c == ' ' || c == '\t' || c == '\n' || c == '\r') kinds[c] = Kind::space;
    if (c >= 0x80) kinds[c] = Kind::not_ascii;
  }
  return kinds;
}();

bool is_chinese(std::int32_t point) noexcept {
  constexpr std::array<std::pair<std::int32_t, std::int32_t>, 7> blocks{{{0x4E00, 0x9FFF},
                                                                         {0x3400, 0x4DBF},
                                                                         {0xF900, 0xFAFF},
                                                                         {0x20000, 0x2A6DF},
                                                                         {0x2A700, 0x2B81F},
                                                                         {0x2B920, 0x2CEAF},
                                                                         {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(blocks, [&](auto block) { return point >= block.first && point <= block.second; });
}

Kind kind_of(std::int32_t point) noexcept {
  if (point < 0x80) return kind_of_byte[point];
  const auto category = utf8proc_category(point);
  if (point == 0xFFFD || (category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO)) return Kind::dropped;
  if (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) return Kind::space;
  const bool punctuation = category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
  return punctuation || is_chinese(point) ? Kind::alone : Kind::letter;
}

/// What one character becomes: up to four, all of one kind.
struct Folded {
  std::array<utf8proc_uint8_t, 12> bytes{};
  std::uint8_t size = 0;
  std::uint8_t letters = 0;
  Kind kind = Kind::dropped;
};

Folded fold(std::int32_t point, Folding folding) noexcept {
  Folded folded{.kind = kind_of(point)};
  if (folded.kind == Kind::dropped || folded.kind == Kind::space) return folded;
  std::array<std::int32_t, 4> parts{point};
  std::size_t count = 1;
  if (folding.strip_accents) {
    count = std::min<std::size_t>(
        utf8proc_decompose_char(point, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr), parts.size());
  }
  folded.kind = Kind::dropped;
  for (const auto part : std::span{parts}.first(count)) {
    if (folding.strip_accents && utf8proc_category(part) == UTF8PROC_CATEGORY_MN) continue;
    if (folded.size + 4U > folded.bytes.size()) break;
    folded.kind = kind_of(part);
    folded.size += utf8proc_encode_char(folding.lower_case ? utf8proc_tolower(part) : part, &folded.bytes[folded.size]);
    ++folded.letters;
  }
  return folded;
}

}  // namespace

std::string_view Words::next() noexcept {
  const char case_bit = folding_.lower_case ? 0x20 : 0;
  std::size_t size = 0;
  std::size_t letters = 0;
  for (bool more = true; more && !text_.empty();) {
    const char byte = text_.front();
    const Kind kind = kind_of_byte[static_cast<unsigned char>(byte)];
    if (kind == Kind::letter) {
      const std::string_view text = text_;
      std::size_t at = 0;
      for (; at < text.size() && kind_of_byte[static_cast<unsigned char>(text[at])] == Kind::letter; ++at) {
        // Digits have the bit already.
        if (letters++ <= word_letters_max) word_[size++] = static_cast<char>(text[at] | case_bit);
      }
      text_.remove_prefix(at);
    } else if (kind == Kind::not_ascii) {
      more = take_unicode(size, letters);
    } else if (kind == Kind::alone && size > 0) {
      more = false;
    } else {
      text_.remove_prefix(1);
      if (kind == Kind::alone) word_[size++] = byte;
      more = kind == Kind::dropped || size == 0;
    }
  }
  used_ = std::max(used_, size);
  return {word_.data(), size};
}

/// Adds the next character to the word. False if the word is complete.
bool Words::take_unicode(std::size_t& size, std::size_t& letters) noexcept {
  std::int32_t point = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text_.data()),
                                       static_cast<utf8proc_ssize_t>(text_.size()), &point);
  const Folded folded = length > 0 ? fold(point, folding_) : Folded{};
  if (folded.kind == Kind::alone && size > 0) return false;
  text_.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  if (letters <= word_letters_max && size + folded.size <= word_.size()) {
    std::memcpy(&word_[size], folded.bytes.data(), folded.size);
    size += folded.size;
  }
  letters += folded.letters;
  return folded.kind == Kind::letter || folded.kind == Kind::dropped || size == 0;
}

Expected<Tokenizer> Tokenizer::make(std::string vocabulary, Folding folding) {
  Tokenizer made;
  if (!vocabulary.ends_with('\n')) vocabulary += '\n';
  made.vocabulary_ = std::move(vocabulary);
  made.folding_ = folding;
  for (std::size_t at = 0; at < made.vocabulary_.size(); made.starts_.push_back(at)) {
    at = made.vocabulary_.find('\n', at) + 1;
  }
  std::vector<std::pair<std::string_view, std::uint32_t>> entries;
  entries.reserve(made.size());
  for (TokenId token = 0; token < made.size(); ++token) entries.emplace_back(made.spelling(token), token);
  made.trie_ = Trie{std::move(entries)};

  const auto reach = [&](std::string_view key, Trie::Node& node) {
    return std::ranges::all_of(key, [&](char byte) { return made.trie_.step(node, byte); });
  };
  for (const auto& [name, token] :
       {std::pair{"[UNK]", &made.unknown_}, std::pair{"[CLS]", &made.opening_}, std::pair{"[SEP]", &made.closing_}}) {
    Trie::Node node = Trie::root;
    *token = reach(name, node) ? made.trie_.value(node) : Trie::none;
    if (*token == Trie::none) return failure("not a WordPiece vocabulary: it has no {}", name);
  }
  if (!reach("##", made.continuation_)) return failure("not a WordPiece vocabulary: no token starts with ##");
  return made;
}

void Tokenizer::split(std::string_view word, Pieces& pieces) const noexcept {
  const auto starts_letter = [](char byte) { return (byte & 0xC0) != 0x80; };
  const bool too_long =
      word.size() > word_letters_max && std::cmp_greater(std::ranges::count_if(word, starts_letter), word_letters_max);
  pieces.resize(0);
  for (Trie::Node from = Trie::root; !word.empty(); from = continuation_) {
    TokenId longest = unknown_;
    std::size_t length = 0;
    Trie::Node node = from;
    for (std::size_t at = 0; at < word.size() && trie_.step(node, word[at]); ++at) {
      const TokenId token = trie_.value(node);
      // Masks, since whether a prefix is a token is a branch that cannot be predicted.
      const TokenId is_token = -static_cast<TokenId>(token != Trie::none);
      longest ^= (longest ^ token) & is_token;
      length = std::max<std::size_t>(length, (at + 1) & is_token);
    }
    if (length == 0 || too_long) {
      pieces.resize(0);
      pieces.push(unknown_);
      return;
    }
    pieces.push(longest);
    word.remove_prefix(length);
  }
}

std::vector<TokenId> Tokenizer::tokens_of(std::string_view text) const {
  std::vector<TokenId> tokens;
  Words words{text, folding_};
  Pieces pieces;
  for (auto word = words.next(); !word.empty(); word = words.next()) {
    split(word, pieces);
    tokens.insert(tokens.end(), pieces.all().begin(), pieces.all().end());
  }
  return tokens;
}

std::string_view Tokenizer::spelling(TokenId token) const noexcept {
  return files::trim(std::string_view{vocabulary_}.substr(starts_[token], starts_[token + 1] - starts_[token]));
}

}  // namespace linegate::classify
