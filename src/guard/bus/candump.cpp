#include "guard/bus/candump.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <bit>

#include "common/files/text.hpp"
#include "guard/bus/dbc.hpp"

namespace linegate::bus {
namespace {

constexpr std::size_t block_bytes = 64 << 10;
constexpr std::size_t part_bytes = 128 << 10;
constexpr std::size_t part_overhang = 4096;  // Far more than any frame needs to end its line.
constexpr std::uint32_t error_frame = 0x2000'0000;
constexpr std::uint8_t not_hex = 0xFF;

constexpr auto hex_values = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(not_hex);
  for (int i = 0; i < 10; ++i) values['0' + i] = i;
  for (int i = 0; i < 6; ++i) values['a' + i] = values['A' + i] = 10 + i;
  return values;
}();

std::uint8_t hex(char letter) noexcept { return hex_values[static_cast<unsigned char>(letter)]; }
bool is_digit(char letter) noexcept { return letter >= '0' && letter <= '9'; }
bool is_blank(char letter) noexcept { return letter == ' ' || letter == '\t' || letter == '\r'; }

const char* past_blanks(const char* at) noexcept {
  while (is_blank(*at)) ++at;
  return at;
}

/// Sixteen letters at once, in the processor's vector registers.
using Letters = std::uint8_t __attribute__((vector_size(16)));

Letters letters_at(const char* at) noexcept {
  Letters letters;
  std::memcpy(&letters, at, sizeof letters);
  return letters;
}

/// How many lanes of a comparison are true before the first that is not.
std::size_t leading_matches(const auto& matches) noexcept {
  const auto [first, second] = std::bit_cast<std::array<std::uint64_t, 2>>(matches);
  return (std::countr_one(first) + (first == UINT64_MAX ? std::countr_one(second) : 0)) / 8;
}

inline const char* past_digits(const char* at) noexcept {
  for (std::size_t count = sizeof(Letters); count == sizeof(Letters); at += count) {
    count = leading_matches(letters_at(at) - '0' < 10);
  }
  return at;
}

/// Writes eight bytes, and returns how many of them came from pairs of hexadecimal digits.
std::size_t take_hex(const char* at, std::uint8_t* bytes) noexcept {
  using Pairs = std::uint16_t __attribute__((vector_size(16)));
  using Eight = std::uint8_t __attribute__((vector_size(8)));
  const Letters letters = letters_at(at);
  const auto is_letter = (letters | 0x20) - 'a' < 6;
  const auto pairs = std::bit_cast<Pairs>((letters & 0xF) + (std::bit_cast<Letters>(is_letter) & 9));
  const Eight packed = __builtin_convertvector(pairs << 4 | pairs >> 8, Eight);
  std::memcpy(bytes, &packed, sizeof packed);
  return leading_matches(is_letter | (letters - '0' < 10)) / 2;
}

}  // namespace

Duration LoggedFrame::time() const noexcept {
  std::uint64_t digits = 0;
  int places = -1;
  for (const char letter : seconds) {
    if (places == 9) break;
    if (letter != '.') digits = digits * 10 + (letter - '0');
    if (letter == '.' || places >= 0) ++places;
  }
  for (places = std::max(places, 0); places < 9; ++places) digits *= 10;
  return Duration{static_cast<std::int64_t>(digits & (~std::uint64_t{0} >> 2))};
}

Expected<CandumpReader> CandumpReader::open(const std::filesystem::path& file) {
  CandumpReader reader;
  reader.name_ = file.string();
  reader.file_ = Descriptor{file == "-" ? dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!reader.file_) return system_failure(reader.name_, "cannot be read");
  reader.block_.resize(block_bytes + 2 * sizeof(Letters));
  return reader;
}

bool CandumpReader::next(LoggedFrame& frame) {
  while (!next_at_hand(frame)) {
    if (!error_.empty() || !refill()) return false;
  }
  return true;
}

bool CandumpReader::next_at_hand(LoggedFrame& frame) {
  while (error_.empty()) {
    const char* begin = block_.data() + begin_;
    const auto* end = static_cast<const char*>(std::memchr(begin, '\n', end_ - begin_));
    if (!end) return false;
    begin_ += end - begin + 1;
    std::string_view text{begin, end};
    if (++line_ == 1) text = files::without_bom(text);
    const Line kind = parse(text.data(), frame);
    if (kind == Line::frame) return true;
    if (kind == Line::other) continue;
    error_ = !files::is_utf8(text) ? files::not_utf8(name_, line_).value()
                                   : fmt::format(
                                         "{}:{}: not a candump line such as \"(1.250000) can0 1A0#00FF\"; "
                                         "record with candump -L",
                                         name_, line_);
  }
  return false;
}

bool CandumpReader::refill() {
  std::memmove(block_.data(), block_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (end_ == block_bytes) {
    error_ = fmt::format("{}:{}: this line is too long for a candump log", name_, line_ + 1);
    return false;
  }
  const ssize_t got = read(file_.get(), block_.data() + end_, block_bytes - end_);
  if (got < 0) error_ = system_failure(name_, "cannot be read").value();
  if (got < 0 || (got == 0 && end_ == 0)) return false;
  if (got == 0) block_[end_++] = '\n';
  end_ += got;
  return true;
}

std::size_t CandumpReader::parts() const noexcept {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode) || lseek(file_.get(), 0, SEEK_CUR) != 0) return 0;
  return (static_cast<std::size_t>(status.st_size) + part_bytes - 1) / part_bytes;
}

void CandumpReader::load_part(std::size_t part) {
  // Reading from one byte early shows whether a line begins with the part.
  const std::size_t early = line_ = part > 0;
  const std::size_t wanted = early + part_bytes + part_overhang;
  block_.resize(wanted + 2 * sizeof(Letters));
  const ssize_t got = pread(file_.get(), block_.data(), wanted, static_cast<off_t>(part * part_bytes - early));
  if (got < 0) error_ = system_failure(name_, "cannot be read").value();
  const std::size_t size = std::max<ssize_t>(got, 0);
  block_[size] = '\n';
  const std::string_view text{block_.data(), size + 1};
  end_ = text.find('\n', std::min(size, early + part_bytes - 1)) + 1;
  begin_ = part > 0 ? text.find('\n') + 1 : 0;
}

// The line ends in a newline, at which every loop here stops.
CandumpReader::Line CandumpReader::parse(const char* at, LoggedFrame& frame) noexcept {
  at = past_blanks(at);
  if (*at != '(') return *at == '\n' || *at == '#' ? Line::other : Line::bad;
  at = past_blanks(at + 1);
  while (at[0] == '0' && is_digit(at[1])) ++at;
  const char* const seconds = at;
  at = past_digits(at);
  if (at == seconds) return Line::bad;
  if (at[0] == '.' && is_digit(at[1])) at = past_digits(at + 1);
  frame.seconds = {seconds, at};
  if (*at != ')' || frame.seconds.size() > 32) return Line::bad;

  for (at = past_blanks(at + 1); !is_blank(*at) && *at != '\n';) ++at;
  const char* const id = at = past_blanks(at);
  for (frame.id = 0; hex(*at) != not_hex; ++at) frame.id = frame.id << 4 | hex(*at);
  if (at == id || at - id > 8) return Line::bad;
  if ((frame.id & error_frame) != 0) return Line::other;
  if (at - id == 8 || frame.id > 0x7FF) frame.id |= extended_id;

  std::size_t size = 0;
  const auto take_byte = [&] {
    if (hex(at[0]) == not_hex || hex(at[1]) == not_hex || size == payload_.size()) return false;
    payload_[size++] = hex(at[0]) << 4 | hex(at[1]);
    at += 2;
    return true;
  };
  if (*at == '#') {
    if (at[1] == 'R' || at[1] == 'r') return Line::other;
    const bool fd = at[1] == '#';
    if (fd && hex(at[2]) == not_hex) return Line::bad;
    at += fd ? 3 : 1;
    while (size < payload_.size() && hex(*at) != not_hex) {
      const std::size_t count = take_hex(at, &payload_[size]);
      size += count;
      at += 2 * count;
      if (count < 8) break;
    }
    // cansend's notation allows a dot between bytes.
    for (at += *at == '.'; take_byte();) at += *at == '.';
    // A classic frame may give a length code above 8.
    if (at[0] == '_' && hex(at[1]) != not_hex) at += 2;
    if (*at != '\n' && !is_blank(*at)) return Line::bad;
    at = past_blanks(at);
    if (*at == 'R' || *at == 'T') at = past_blanks(at + 1);
    if (*at != '\n') return Line::bad;
  } else {
    at = past_blanks(at);
    if (*at != '[') return Line::bad;
    std::size_t declared = 0;
    for (++at; is_digit(*at) && declared <= payload_.size(); ++at) declared = declared * 10 + (*at - '0');
    if (*at != ']') return Line::bad;
    at = past_blanks(at + 1);
    if (*at == 'r') return Line::other;
    while (size < declared && take_byte()) at = past_blanks(at);
    if (size != declared) return Line::bad;
  }
  frame.payload = {payload_.data(), size};
  return Line::frame;
}

}  // namespace linegate::bus
