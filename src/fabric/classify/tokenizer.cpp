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

/// `fold`, with short cuts for the commonest scripts. The table reaches as far as Japanese kana.
Folded fold_quickly(std::int32_t point, std::string_view bytes, Folding folding) noexcept {
  static const auto uncased = [] {
    std::array<Folded, 0x3100> table;
    for (std::size_t i = 0; i < table.size(); ++i) table[i] = fold(static_cast<std::int32_t>(i), Folding{});
    return table;
  }();
  if (folding.lower_case && folding.strip_accents) {
    if (std::cmp_less(point, uncased.size())) return uncased[point];
    if (point >= 0xAC00 && point <= 0xD7A3) {
      // A Korean syllable is numbered by its first consonant, its vowel and its last consonant, if any.
      const int syllable = point - 0xAC00;
      Folded letters = uncased[0x1100 + syllable / (21 * 28)];
      std::memcpy(&letters.bytes[3], uncased[0x1161 + syllable / 28 % 21].bytes.data(), 3);
      std::memcpy(&letters.bytes[6], uncased[0x11A7 + syllable % 28].bytes.data(), 3);
      letters.letters = syllable % 28 == 0 ? 2 : 3;
      letters.size = 3 * letters.letters;
      return letters;
    }
  }
  if (point < 0x4E00 || point > 0x9FFF) return fold(point, folding);
  Folded ideograph{.size = 3, .letters = 1, .kind = Kind::alone};
  std::memcpy(ideograph.bytes.data(), bytes.data(), 3);
  return ideograph;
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
  const Folded folded = length > 0 ? fold_quickly(point, text_, folding_) : Folded{};
  if (folded.kind == Kind::alone && size > 0) return false;
  text_.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  if (letters <= word_letters_max && size + folded.size <= word_.size()) {
    for (std::size_t i = 0; i < folded.size; ++i) word_[size++] = static_cast<char>(folded.bytes[i]);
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
  if (made.size() > PieceIndex::tokens_max)
    return failure("a vocabulary of more than {} tokens", PieceIndex::tokens_max);
  std::vector<std::string_view> spellings(made.size());
  for (TokenId token = 0; token < made.size(); ++token) spellings[token] = made.spelling(token);
  made.index_ = PieceIndex{spellings};

  for (const auto& [name, token] :
       {std::pair{"[UNK]", &made.unknown_}, std::pair{"[CLS]", &made.opening_}, std::pair{"[SEP]", &made.closing_}}) {
    const auto match = made.index_.whole({}, name);
    if (match.bytes == 0) return failure("not a WordPiece vocabulary: it has no {}", name);
    *token = match.token;
  }
  return made;
}

void Tokenizer::split(std::string_view word, Pieces& pieces) const noexcept {
  const auto starts_letter = [](char byte) { return (byte & 0xC0) != 0x80; };
  pieces.resize(0);
  if (word.size() > word_letters_max &&
      std::cmp_greater(std::ranges::count_if(word, starts_letter), word_letters_max)) {
    return pieces.push(unknown_);
  }
  if (const auto match = index_.whole({}, word); match.bytes > 0) return pieces.push(match.token);
  for (auto match = index_.longest({}, word); match.bytes > 0; match = index_.longest("##", word)) {
    pieces.push(match.token);
    word.remove_prefix(match.bytes);
    if (word.empty()) return;
  }
  pieces.resize(0);
  pieces.push(unknown_);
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
