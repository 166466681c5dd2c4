#include "guard/bus/capture.hpp"

#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

namespace linegate::bus {
namespace {

constexpr std::uint64_t ipv4 = 0x0800, ipv6 = 0x86DD, vlan = 0x8100, outer_vlan = 0x88A8, ptp = 0x88F7;
constexpr std::uint8_t tcp = 6, udp = 17;
constexpr std::uint64_t ptp_event_port = 319, ptp_general_port = 320;

Bytes part(Bytes bytes, std::size_t begin, std::size_t end = SIZE_MAX) noexcept {
  end = std::min(end, bytes.size());
  return begin < end ? bytes.subspan(begin, end - begin) : Bytes{};
}

std::optional<Captured> above_ip(std::uint8_t protocol, Bytes segment) noexcept {
  if (protocol == tcp && segment.size() >= 20) return Captured{.payload = part(segment, (segment[12] >> 4) * 4)};
  if (protocol != udp || segment.size() < 8) return std::nullopt;
  const std::uint64_t port = big_endian(segment, 2, 2);
  return Captured{.is_ptp = port == ptp_event_port || port == ptp_general_port,
                  .payload = part(segment, 8, big_endian(segment, 4, 2))};
}

std::optional<Captured> above_link(std::uint64_t type, Bytes packet) noexcept {
  while ((type == vlan || type == outer_vlan) && packet.size() >= 4) {
    type = big_endian(packet, 2, 2);
    packet = packet.subspan(4);
  }
  if (type == ptp) return Captured{.is_ptp = true, .payload = packet};
  if (type == ipv6 && packet.size() >= 40) return above_ip(packet[6], part(packet, 40, 40 + big_endian(packet, 4, 2)));
  if (type != ipv4 || packet.size() < 20 || (big_endian(packet, 6, 2) & 0x3FFF) != 0) return std::nullopt;
  return above_ip(packet[9], part(packet, (packet[0] & 0xF) * 4, big_endian(packet, 2, 2)));
}

std::optional<Captured> unwrap(int link, Bytes frame) noexcept {
  if (frame.size() < 20) return std::nullopt;
  if (link == DLT_EN10MB) return above_link(big_endian(frame, 12, 2), frame.subspan(14));
  if (link == DLT_LINUX_SLL) return above_link(big_endian(frame, 14, 2), frame.subspan(16));
  if (link == DLT_LINUX_SLL2) return above_link(big_endian(frame, 0, 2), frame.subspan(20));
  return above_link(frame[0] >> 4 == 6 ? ipv6 : ipv4, frame);
}

}  // namespace

Expected<void> read_capture(const std::filesystem::path& file, const std::function<void(const Captured&)>& on_packet) {
  std::array<char, PCAP_ERRBUF_SIZE> why{};
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> capture{
      pcap_open_offline_with_tstamp_precision(file.c_str(), PCAP_TSTAMP_PRECISION_NANO, why.data()), pcap_close};
  if (!capture) return failure("{}: cannot be read as a capture: {}", file.string(), why.data());
  const int link = pcap_datalink(capture.get());
  if (link != DLT_EN10MB && link != DLT_LINUX_SLL && link != DLT_LINUX_SLL2 && link != DLT_RAW) {
    return failure("{}: holds {} packets; capture on an Ethernet interface", file.string(),
                   pcap_datalink_val_to_description_or_dlt(link));
  }
  pcap_pkthdr* header = nullptr;
  const u_char* bytes = nullptr;
  int status = 0;
  while ((status = pcap_next_ex(capture.get(), &header, &bytes)) == 1) {
    std::optional<Captured> packet = unwrap(link, {bytes, header->caplen});
    if (!packet) continue;
    packet->time = std::chrono::seconds{static_cast<std::uint32_t>(header->ts.tv_sec)} + Duration{header->ts.tv_usec};
    on_packet(*packet);
  }
  if (status != PCAP_ERROR_BREAK) return failure("{}: {}", file.string(), pcap_geterr(capture.get()));
  return {};
}

}  // namespace linegate::bus
