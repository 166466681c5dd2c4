#include "guard/bus/decode.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "guard/bus/candump.hpp"
#include "guard/bus/capture.hpp"
#include "guard/bus/someip.hpp"

namespace linegate::bus {
namespace {

__extension__ using Wide = __int128;
constexpr std::size_t number_bytes_max = 48;

char* append(char* at, std::string_view text) noexcept {
  return static_cast<char*>(mempcpy(at, text.data(), text.size()));
}

/// Writes one message's signals as the members of a JSON object.
class SignalWriter {
 public:
  explicit SignalWriter(const Layout& layout) : layout_(layout) {
    const auto is_whole = [](double number) { return number == std::trunc(number) && std::abs(number) < 0x1p53; };
    for (const Signal& signal : layout.signals) {
      const bool whole = signal.coding != Coding::floating && is_whole(signal.scale) && is_whole(signal.offset);
      bytes_max_ += members_.emplace_back(Member{'"' + signal.name + "\":", whole}).key.size() + number_bytes_max +
                    signal.bits / 3;
    }
  }

  [[nodiscard]] std::size_t bytes_max() const noexcept { return bytes_max_; }

  char* write(char* at, Bytes payload) const noexcept {
    char* const begin = at;
    payload = payload.first(std::min(payload.size(), layout_.bytes));
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Signal& signal = layout_.signals[i];
      if (!layout_.holds(signal, payload)) continue;
      at = append(at, members_[i].key);
      at = signal.bits > 64    ? write_long(at, signal, payload)
           : members_[i].whole ? write_whole(at, signal, payload)
                               : write_real(at, signal.value(payload));
      *at++ = ',';
    }
    return at - (at != begin);
  }

 private:
  struct Member {
    std::string key;
    bool whole;
  };

  /// In integers, since a double loses the low bits of a 64-bit signal.
  static char* write_whole(char* at, const Signal& signal, Bytes payload) noexcept {
    const std::uint64_t raw = signal.raw(payload);
    const Wide unscaled = signal.coding == Coding::signed_integer ? Wide{signal.sign_extended(raw)} : Wide{raw};
    const Wide value = unscaled * static_cast<std::int64_t>(signal.scale) + static_cast<std::int64_t>(signal.offset);
    if (value != static_cast<std::int64_t>(value)) return fmt::format_to(at, "{}", value);
    return std::to_chars(at, at + number_bytes_max, static_cast<std::int64_t>(value)).ptr;
  }
  /// A signal of over 64 bits, such as a VIN or a key. Only one with no scaling is exact.
  static char* write_long(char* at, const Signal& signal, Bytes payload) noexcept {
    const auto bit = [&](std::uint32_t from_top) {
      const std::uint32_t place = signal.first_bit + (signal.big_endian ? from_top : signal.bits - 1 - from_top);
      return payload[place / 8] >> (signal.big_endian ? 7 - place % 8 : place % 8) & 1;
    };
    const bool negative = signal.coding == Coding::signed_integer && bit(0) != 0;
    // Decimal digits, the lowest first, doubled for each bit. A negative number is its inverse, plus one.
    char* end = at;
    *end++ = '0';
    for (std::uint32_t i = 0; i < signal.bits; ++i) {
      int carry = (bit(i) ^ negative) + (negative && i + 1 == signal.bits);
      for (char* digit = at; digit != end; ++digit, carry /= 10) {
        carry += 2 * (*digit - '0');
        *digit = static_cast<char>('0' + carry % 10);
      }
      if (carry > 0) *end++ = static_cast<char>('0' + carry);
    }
    if (negative) *end++ = '-';
    std::reverse(at, end);
    if (signal.scale == 1 && signal.offset == 0) return end;
    double raw = 0;
    std::from_chars(at, end, raw);
    return write_real(at, raw * signal.scale + signal.offset);
  }
  static char* write_real(char* at, double value) noexcept {
    return std::isfinite(value) ? std::to_chars(at, at + number_bytes_max, value).ptr : append(at, "null");
  }

  const Layout& layout_;
  std::vector<Member> members_;
  std::size_t bytes_max_ = 0;
};

/// One message's line from its id on. Most frames repeat the one before, and then so does the text.
class LineWriter {
 public:
  LineWriter(std::uint32_t id, const Layout& layout)
      : signals_(layout),
        text_(fmt::format(R"(,"id":{},"message":"{}","signals":{{)", id & ~extended_id, layout.name)),
        head_bytes_(text_.size()) {
    text_.resize(head_bytes_ + signals_.bytes_max() + 3);
  }

  std::string_view line(Bytes payload) {
    if (size_ == 0 || !std::ranges::equal(payload, payload_)) {
      payload_.assign(payload.begin(), payload.end());
      size_ = append(signals_.write(text_.data() + head_bytes_, payload), "}}\n") - text_.data();
    }
    return {text_.data(), size_};
  }

 private:
  SignalWriter signals_;
  std::string text_;
  std::size_t head_bytes_;
  std::size_t size_ = 0;
  std::vector<std::uint8_t> payload_;
};

std::string seconds_text(Duration time) { return fmt::format("{}.{:09}", time / 1s, (time % 1s).count()); }

/// IEEE 1588-2008, clause 13.
bool print_ptp(const Captured& packet, std::FILE* out) {
  constexpr std::array<std::string_view, 16> kinds{
      "sync", "delay_req", "pdelay_req", "pdelay_resp",           "",         "",          "",
      "",     "follow_up", "delay_resp", "pdelay_resp_follow_up", "announce", "signaling", "management"};
  const Bytes message = packet.payload;
  if (message.size() < 44 || (message[1] & 0xF) != 2 || kinds[message[0] & 0xF].empty()) return false;
  fmt::print(out, R"({{"t":{},"protocol":"ptp","message":"{}","domain":{},"clock":"{:016x}","sequence":{},)",
             seconds_text(packet.time), kinds[message[0] & 0xF], message[4], big_endian(message, 20, 8),
             big_endian(message, 30, 2));
  if ((message[0] & 0xF) < 12) {
    fmt::print(out, R"("seconds":{},"nanoseconds":{},)", big_endian(message, 34, 6), big_endian(message, 40, 4));
  }
  fmt::print(out, "\"correction_ns\":{}}}\n",
             static_cast<double>(static_cast<std::int64_t>(big_endian(message, 8, 8))) / 65536);
  return true;
}

void print_someip(const Config& config, Duration time, const SomeIpMessage& message, std::FILE* out) {
  fmt::print(out,
             R"({{"t":{},"protocol":"someip","service":{},"method":{},"client":{},"session":{},"version":{},)"
             R"("type":{},"return_code":{},"payload":"{:02x}")",
             seconds_text(time), message.id >> 16, message.id & 0xFFFF, message.client, message.session,
             message.interface_version, message.type, message.return_code, fmt::join(message.payload, ""));
  if (message.segment) {
    return fmt::print(out, ",\"offset\":{},\"more\":{}}}\n", message.segment->offset, message.segment->more);
  }
  const auto declared = std::ranges::find_if(config.messages, [&](const MessageConfig& known) {
    return known.id == message.id && !config.sources[known.source].carries_can();
  });
  if (declared == config.messages.end()) return fmt::print(out, "}}\n");
  if (declared->e2e) fmt::print(out, R"(,"intact":{})", declared->e2e->check(message.payload).has_value());
  fmt::print(out, "{}", LineWriter{message.id, declared->layout}.line(message.payload));
}

}  // namespace

Expected<Decoded> decode_log(const Database& database, const std::filesystem::path& log, std::FILE* out) {
  Expected<CandumpReader> reader = CandumpReader::open(log);
  if (!reader) return unexpected(reader.error());
  // A table for 11-bit identifiers, in which most logs spend their time.
  struct Known {
    const Layout* layout = nullptr;
    std::unique_ptr<LineWriter> writer;
  };
  std::vector<Known> standard(0x800);
  std::unordered_map<std::uint32_t, Known> extended;
  for (const auto& [id, layout] : database) (id < standard.size() ? standard[id] : extended[id]).layout = &layout;

  Decoded decoded;
  std::string text;
  const auto flush = [&] {
    const bool written = std::fwrite(text.data(), 1, text.size(), out) == text.size() && std::fflush(out) == 0;
    text.clear();
    return written;
  };
  for (LoggedFrame frame;; ++decoded.frames) {
    // Flushing before each read keeps a pipe from a live bus prompt.
    if (!reader->next_at_hand(frame)) {
      if (!flush()) return system_failure("the output", "cannot be written");
      if (!reader->next(frame)) break;
    }
    Known* known = frame.id < standard.size() ? &standard[frame.id] : nullptr;
    if (const auto found = known ? extended.end() : extended.find(frame.id); found != extended.end()) {
      known = &found->second;
    }
    if (!known || !known->layout) continue;
    if (!known->writer) known->writer = std::make_unique<LineWriter>(frame.id, *known->layout);
    ++decoded.known;
    decoded.cut_short += frame.payload.size() < known->layout->bytes;
    text.append("{\"t\":").append(frame.seconds).append(known->writer->line(frame.payload));
  }
  if (!reader->error().empty()) return unexpected(reader->error());
  return decoded;
}

Expected<Decoded> decode_capture(const Config& config, const std::filesystem::path& capture, std::FILE* out) {
  Decoded decoded;
  Reassembler reassembler;
  const Expected<void> read = read_capture(capture, [&](const Captured& packet) {
    ++decoded.frames;
    if (packet.is_ptp) decoded.known += print_ptp(packet, out);
    for (Bytes rest = packet.is_ptp ? Bytes{} : packet.payload; const auto piece = take_someip(rest);) {
      ++decoded.known;
      if (piece->segment) print_someip(config, packet.time, *piece, out);
      if (const auto message = reassembler.add(*piece)) print_someip(config, packet.time, *message, out);
    }
  });
  return read.map([&] { return decoded; });
}

}  // namespace linegate::bus
