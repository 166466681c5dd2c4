#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// The part of MCAP (version 0) that a flight record uses: JSON messages in indexed, uncompressed chunks,
/// attachments and metadata. Its CRCs are left at zero, which means absent: the seal covers every byte.
namespace linegate::record::mcap {

inline constexpr std::string_view magic = "\x89MCAP0\r\n";

using Fields = std::map<std::string, std::string>;

class Writer {
 public:
  Writer();
  void metadata(std::string_view name, const Fields& fields);
  void attachment(std::string_view name, std::string_view media_type, std::string_view data, std::uint64_t time);
  /// Returns the channel of a topic whose messages follow a JSON Schema.
  std::uint16_t channel(std::string_view topic, std::string_view schema_name, std::string_view schema);
  /// Times must not decrease.
  void message(std::uint16_t channel, std::uint32_t sequence, std::uint64_t time, std::string_view json);
  [[nodiscard]] std::string finish() &&;

 private:
  void close_chunk();

  std::string file_;
  std::map<char, std::string> summary_;  // By opcode.
  std::map<char, std::uint32_t> counts_;
  std::map<std::uint16_t, std::uint64_t> messages_;
  std::uint64_t first_time_ = 0, last_time_ = 0;
  std::string chunk_;
  std::uint64_t chunk_time_ = 0;
  std::map<std::uint16_t, std::string> chunk_index_;
};

/// Views into a file.
struct Contents {
  std::map<std::string_view, std::map<std::string_view, std::string_view>> metadata;
  std::map<std::string_view, std::string_view> attachments;
};

/// Reads as far as the file is whole. Of two parts with one name, the first counts.
[[nodiscard]] Contents read(std::string_view file);

}  // namespace linegate::record::mcap
