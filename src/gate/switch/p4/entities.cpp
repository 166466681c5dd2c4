#include "gate/switch/p4/entities.hpp"

#include <algorithm>
#include <bit>

namespace linegate::switching::p4 {
namespace {

using proto::bytes;
using proto::Message;
using proto::number;
using protocol::Ip;

// Field numbers, from version 1 of the P4Runtime specification.
namespace in_info {
constexpr int tables = 2, actions = 3, counters = 5, meters = 7, digests = 12;
constexpr int preamble = 1, id = 1, name = 2, counter_size = 3;
}  // namespace in_info
namespace in_entity {
constexpr int table = 2, meter = 5, counter = 7, digest = 12;
}
namespace in_table {
constexpr int id = 1, match = 2, action = 3, priority = 4, idle_timeout_ns = 9, metadata = 11;
}
namespace in_match {
constexpr int field = 1, exact = 2, ternary = 3, value = 1, mask = 2;
}
namespace in_action {
constexpr int direct = 1, id = 1, parameter = 4, parameter_id = 2, value = 3;
}
namespace in_cell {  // Of a counter or a meter.
constexpr int id = 1, index = 2, data = 3, position = 1, byte_count = 1, packet_count = 2;
constexpr int committed_rate = 1, committed_burst = 2, peak_rate = 3, peak_burst = 4;
}  // namespace in_cell
namespace in_digest {
constexpr int id = 1, config = 2, max_timeout_ns = 1, max_list_size = 2, ack_timeout_ns = 3;
constexpr int list_id = 2, data = 3, structure = 5, member = 1, bits = 1;
}  // namespace in_digest
namespace in_stream {
constexpr int acknowledgement = 3, digests = 3, idle = 4, idle_entry = 1;
}

// The compiler numbers keys and parameters from 1, in the program's order.
enum Key : std::uint8_t { address_key = 1, traffic_key, number_key };
enum Parameter : std::uint8_t { its_slot = 1, its_tag, its_client, its_dscp, its_meter, its_payload_max };
constexpr std::uint64_t tcp_traffic = 1, roce_traffic = 2, any_dscp = 0xff;

/// A value goes in network order, in as few bytes as hold it.
std::string shortest(std::string_view value) {
  return std::string{value.substr(std::min(value.find_first_not_of('\0'), value.size() - 1))};
}

std::string bits_of(const Ip& ip) { return shortest({reinterpret_cast<const char*>(&ip), sizeof ip}); }

std::string bits_of(std::uint64_t value) {
  std::string out;
  for (int shift = 56; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
  return shortest(out);
}

std::uint64_t number_in(Message bits) {
  std::uint64_t value = 0;
  for (const char byte : bits.bytes()) value = value << 8 | static_cast<std::uint8_t>(byte);
  return value;
}

Ip ip_in(Message bits) {
  Ip ip;
  const auto size = std::min(bits.bytes().size(), ip.bytes.size());
  std::ranges::copy(bits.bytes().substr(0, size), ip.bytes.end() - size);
  return ip;
}

std::string match(int field, int kind, const std::string& how) {
  return bytes(in_table::match, number(in_match::field, field) + bytes(kind, how));
}

std::string exact(int field, const std::string& value) {
  return match(field, in_match::exact, bytes(in_match::value, value));
}

std::string ternary(int field, const std::string& value, const std::string& mask) {
  return match(field, in_match::ternary, bytes(in_match::value, value) + bytes(in_match::mask, mask));
}

std::string action(std::uint64_t id, const std::vector<std::string>& values) {
  std::string call = number(in_action::id, id);
  for (std::size_t at = 0; at < values.size(); ++at) {
    call += bytes(in_action::parameter, number(in_action::parameter_id, at + 1) + bytes(in_action::value, values[at]));
  }
  return bytes(in_table::action, bytes(in_action::direct, call));
}

std::string cell(std::uint64_t id, std::uint64_t position, const std::string& data) {
  return number(in_cell::id, id) + bytes(in_cell::index, number(in_cell::position, position)) +
         bytes(in_cell::data, data);
}

std::string key_of(std::uint64_t table, const protocol::Place& place) {
  return number(in_table::id, table) + exact(address_key, bits_of(place.address)) +
         exact(traffic_key, bits_of(place.queue_pair ? roce_traffic : tcp_traffic)) +
         exact(number_key, bits_of(place.queue_pair ? place.queue_pair : place.port));
}

Message match_in(Message entry, Key key, int kind) {
  for (const auto match : entry.each(in_table::match)) {
    if (match.number(in_match::field) == key) return match[kind];
  }
  return Message{};
}

Message parameter_in(Message entry, Parameter id) {
  for (const auto parameter : entry[in_table::action][in_action::direct].each(in_action::parameter)) {
    if (parameter.number(in_action::parameter_id) == id) return parameter[in_action::value];
  }
  return Message{};
}

protocol::Place place_of(Message address, Message traffic, Message target) {
  const auto value = static_cast<std::uint32_t>(number_in(target));
  if (number_in(traffic) == roce_traffic) return {.address = ip_in(address), .queue_pair = value};
  return {.address = ip_in(address), .port = static_cast<std::uint16_t>(value)};
}

protocol::Place place_in(Message entry) {
  const auto value = [&](Key key) { return match_in(entry, key, in_match::exact)[in_match::value]; };
  return place_of(value(address_key), value(traffic_key), value(number_key));
}

}  // namespace

Expected<Pipeline> Pipeline::of(Message info) {
  std::string lacking;
  const auto find = [&](int kind, std::string_view name) {
    for (const auto item : info.each(kind)) {
      if (item[in_info::preamble][in_info::name].bytes() == name) return item;
    }
    if (lacking.empty()) lacking = name;
    return Message{};
  };
  const auto id = [&](int kind, std::string_view name) {
    return find(kind, name)[in_info::preamble].number(in_info::id);
  };
  Pipeline pipeline{.flows = id(in_info::tables, "linegate_flows"),
                    .guards = id(in_info::tables, "linegate_guards"),
                    .admit = id(in_info::actions, "linegate_admit"),
                    .deny = id(in_info::actions, "linegate_deny"),
                    .counters = id(in_info::counters, "linegate_counters"),
                    .totals = id(in_info::counters, "linegate_totals"),
                    .meters = id(in_info::meters, "linegate_meters"),
                    .report = id(in_info::digests, "linegate_report"),
                    .slots = find(in_info::counters, "linegate_counters").number(in_info::counter_size)};
  if (!lacking.empty()) return unexpected(lacking);
  pipeline.wires = id(in_info::tables, "linegate_wires");
  pipeline.forward = id(in_info::actions, "linegate_forward");
  return pipeline;
}

std::string Pipeline::flow(const protocol::Place& place) const { return bytes(in_entity::table, key_of(flows, place)); }

std::string Pipeline::flow(const Entry& entry, std::uint32_t slot, std::uint32_t tag, Duration idle) const {
  const auto call =
      action(admit, {bits_of(slot), bits_of(tag), bits_of(entry.source.value_or(Ip{})),
                     bits_of(entry.dscp.value_or(any_dscp)), bits_of(entry.meter), bits_of(entry.payload_max)});
  return bytes(in_entity::table, key_of(flows, entry.place) + call + number(in_table::idle_timeout_ns, idle.count()) +
                                     bytes(in_table::metadata, bits_of(entry.flow)));
}

std::string Pipeline::guard(const Guard& guard) const {
  Ip mask;
  std::fill_n(mask.bytes.begin(), guard.prefix ? 8 : 16, 0xff);
  auto entry = number(in_table::id, guards) + ternary(address_key, bits_of(guard.address), bits_of(mask)) +
               exact(traffic_key, bits_of(tcp_traffic + static_cast<int>(guard.traffic)));
  if (guard.port_bits > 0) {
    entry += ternary(number_key, bits_of(guard.port), bits_of(0xffffU << (16 - guard.port_bits) & 0xffff));
  }
  return bytes(in_entity::table, entry + action(deny, {}) + number(in_table::priority, 1));
}

std::string Pipeline::meter(const Meter& meter) const {
  const std::uint64_t burst = std::min<std::uint64_t>(meter.burst_bytes, INT32_MAX);
  const auto rates = number(in_cell::committed_rate, meter.bytes_per_second) + number(in_cell::committed_burst, burst) +
                     number(in_cell::peak_rate, meter.bytes_per_second) + number(in_cell::peak_burst, burst);
  return bytes(in_entity::meter, cell(meters, meter.index, rates));
}

std::string Pipeline::wire(std::uint32_t from, std::uint32_t to) const {
  return bytes(in_entity::table,
               number(in_table::id, wires) + exact(1, bits_of(from)) + action(forward, {bits_of(to)}));
}

std::string Pipeline::reports() const {
  const auto config = number(in_digest::max_timeout_ns, Duration{20ms}.count()) +
                      number(in_digest::max_list_size, 256) + number(in_digest::ack_timeout_ns, Duration{1s}.count());
  return bytes(in_entity::digest, number(in_digest::id, report) + bytes(in_digest::config, config));
}

std::string Pipeline::counter(std::uint32_t slot) const { return bytes(in_entity::counter, cell(counters, slot, {})); }

std::string Pipeline::all_totals() const { return bytes(in_entity::counter, number(in_cell::id, totals)); }

std::string all_of_table(std::uint64_t table) { return bytes(in_entity::table, number(in_table::id, table)); }

Entry entry_in(Message entity) {
  const auto stored = entity[in_entity::table];
  Entry entry{.flow = number_in(stored[in_table::metadata]),
              .place = place_in(stored),
              .meter = static_cast<std::uint16_t>(number_in(parameter_in(stored, its_meter))),
              .payload_max = number_in(parameter_in(stored, its_payload_max))};
  if (const auto source = ip_in(parameter_in(stored, its_client)); source != Ip{}) entry.source = source;
  if (const auto dscp = number_in(parameter_in(stored, its_dscp)); dscp != any_dscp) entry.dscp = dscp;
  return entry;
}

std::uint32_t slot_in(Message entity) { return number_in(parameter_in(entity[in_entity::table], its_slot)); }

Guard guard_in(Message entity) {
  const auto stored = entity[in_entity::table];
  const auto address = match_in(stored, address_key, in_match::ternary);
  const auto port = match_in(stored, number_key, in_match::ternary);
  const auto traffic = number_in(match_in(stored, traffic_key, in_match::exact)[in_match::value]);
  return {.address = ip_in(address[in_match::value]),
          .prefix = ip_in(address[in_match::mask]).bytes.back() == 0,
          .traffic = static_cast<Guard::Traffic>(traffic - tcp_traffic),
          .port = static_cast<std::uint16_t>(number_in(port[in_match::value])),
          .port_bits = static_cast<std::uint8_t>(std::popcount(number_in(port[in_match::mask])))};
}

std::pair<std::uint64_t, Counters> counter_in(Message entity) {
  const auto stored = entity[in_entity::counter];
  const auto data = stored[in_cell::data];
  return {stored[in_cell::index].number(in_cell::position),
          {data.number(in_cell::packet_count), data.number(in_cell::byte_count)}};
}

void take_reports(Message response, std::vector<Report>& reports) {
  for (const auto entry : response[in_stream::idle].each(in_stream::idle_entry)) {
    reports.push_back({Event::Kind::idle, place_in(entry)});
  }
  for (const auto digest : response[in_stream::digests].each(in_digest::data)) {
    const auto members = digest[in_digest::structure].each(in_digest::member);
    if (members.size() < 4) continue;
    const auto place = place_of(members[0][in_digest::bits], members[1][in_digest::bits], members[2][in_digest::bits]);
    for (const auto kind :
         {Event::Kind::sample, Event::Kind::wrong_flags, Event::Kind::over_volume, Event::Kind::closed}) {
      if (number_in(members[3][in_digest::bits]) >> static_cast<int>(kind) & 1) reports.push_back({kind, place});
    }
  }
}

std::string acknowledgement_of(Message response) {
  const auto list = response[in_stream::digests];
  if (list.empty()) return {};
  return bytes(in_stream::acknowledgement, number(in_digest::id, list.number(in_digest::id)) +
                                               number(in_digest::list_id, list.number(in_digest::list_id)));
}

}  // namespace linegate::switching::p4
