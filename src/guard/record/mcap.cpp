#include "guard/record/mcap.hpp"

#include "common/base/bytes.hpp"

namespace linegate::record::mcap {
namespace {

namespace op {
constexpr char header = 1, footer = 2, schema = 3, channel = 4, message = 5, chunk = 6, message_index = 7,
               chunk_index = 8, attachment = 9, attachment_index = 10, statistics = 11, metadata = 12,
               metadata_index = 13, summary_offset = 14, data_end = 15;
}

constexpr std::size_t chunk_bytes = 1 << 20;
constexpr std::uint32_t no_crc = 0;
constexpr std::string_view no_compression;

std::uint64_t size_of(std::string_view bytes) { return bytes.size(); }

/// Returns the record's length.
std::uint64_t add(std::string& to, char opcode, std::string_view head, std::string_view body = {},
                  std::string_view tail = {}) {
  const std::size_t before = to.size();
  to.append(pack(opcode, size_of(head) + size_of(body) + size_of(tail))).append(head).append(body).append(tail);
  return to.size() - before;
}

}  // namespace

Writer::Writer() : file_(magic) { add(file_, op::header, pack("", "linegate")); }

void Writer::metadata(std::string_view name, const Fields& fields) {
  std::string pairs;
  for (const auto& [key, value] : fields) pairs += pack(key, value);
  const std::uint64_t at = file_.size();
  add(summary_[op::metadata_index], op::metadata_index, pack(at, add(file_, op::metadata, pack(name, pairs)), name));
  ++counts_[op::metadata];
}

void Writer::attachment(std::string_view name, std::string_view media_type, std::string_view data, std::uint64_t time) {
  const std::uint64_t at = file_.size();
  const std::uint64_t length =
      add(file_, op::attachment, pack(time, time, name, media_type, size_of(data)), data, pack(no_crc));
  add(summary_[op::attachment_index], op::attachment_index,
      pack(at, length, time, time, size_of(data), name, media_type));
  ++counts_[op::attachment];
}

std::uint16_t Writer::channel(std::string_view topic, std::string_view schema_name, std::string_view schema) {
  const auto id = static_cast<std::uint16_t>(++counts_[op::channel]);
  for (const auto& [opcode, content] : {std::pair{op::schema, pack(id, schema_name, "jsonschema", schema)},
                                        std::pair{op::channel, pack(id, id, topic, "json", "")}}) {
    add(file_, opcode, content);
    add(summary_[opcode], opcode, content);
  }
  return id;
}

void Writer::message(std::uint16_t channel, std::uint32_t sequence, std::uint64_t time, std::string_view json) {
  if (messages_.empty()) first_time_ = time;
  if (chunk_.empty()) chunk_time_ = time;
  last_time_ = time;
  ++messages_[channel];
  chunk_index_[channel] += pack(time, size_of(chunk_));
  add(chunk_, op::message, pack(channel, sequence, time, time), json);
  if (chunk_.size() >= chunk_bytes) close_chunk();
}

void Writer::close_chunk() {
  if (chunk_.empty()) return;
  const std::uint64_t at = file_.size();
  const std::uint64_t size = chunk_.size();
  const std::uint64_t length =
      add(file_, op::chunk, pack(chunk_time_, last_time_, size, no_crc, no_compression, size), chunk_);
  std::string index_offsets;
  std::uint64_t index_length = 0;
  for (const auto& [channel, entries] : chunk_index_) {
    index_offsets += pack(channel, size_of(file_));
    index_length += add(file_, op::message_index, pack(channel, entries));
  }
  add(summary_[op::chunk_index], op::chunk_index,
      pack(chunk_time_, last_time_, at, length, index_offsets, index_length, no_compression, size, size));
  ++counts_[op::chunk];
  chunk_.clear();
  chunk_index_.clear();
}

std::string Writer::finish() && {
  close_chunk();
  add(file_, op::data_end, pack(no_crc));
  std::uint64_t total = 0;
  std::string by_channel;
  for (const auto& [channel, count] : messages_) {
    total += count;
    by_channel += pack(channel, count);
  }
  add(summary_[op::statistics], op::statistics,
      pack(total, static_cast<std::uint16_t>(counts_[op::channel]), counts_[op::channel], counts_[op::attachment],
           counts_[op::metadata], counts_[op::chunk], first_time_, last_time_, by_channel));

  const std::uint64_t summary_at = file_.size();
  std::string offsets;
  for (const auto& [opcode, group] : summary_) {
    add(offsets, op::summary_offset, pack(opcode, size_of(file_), size_of(group)));
    file_ += group;
  }
  add(offsets, op::footer, pack(summary_at, size_of(file_), no_crc));
  file_.append(offsets).append(magic);
  return std::move(file_);
}

Contents read(std::string_view file) {
  Contents contents;
  Unpacker in{file};
  if (in.bytes(magic.size()) != magic) return contents;
  while (in.more()) {
    const auto opcode = in.take<char>();
    Unpacker record{in.bytes(in.take<std::uint64_t>())};
    if (!in.good() || opcode == op::data_end) break;
    if (opcode == op::metadata) {
      auto& fields = contents.metadata[record.text()];
      for (Unpacker pairs{record.text()}; pairs.more();) {
        const std::string_view key = pairs.text();
        fields.emplace(key, pairs.text());
      }
    } else if (opcode == op::attachment) {
      record.bytes(2 * sizeof(std::uint64_t));
      const std::string_view name = record.text();
      record.text();
      contents.attachments.emplace(name, record.bytes(record.take<std::uint64_t>()));
    }
  }
  return contents;
}

}  // namespace linegate::record::mcap
