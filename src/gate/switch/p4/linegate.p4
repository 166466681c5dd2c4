/* The switch for v1model. ebpf/switch.bpf.c does the same, and packets_test.cpp holds both to it.
 *
 * `Admission` is the flow table, and `Wires` puts it between pairs of ports. A pipeline with forwarding of
 * its own can apply `Admission` instead: the driver finds what it needs by the names that begin with "linegate_". */
#include <core.p4>
#include <v1model.p4>

#ifndef FLOWS
#define FLOWS 65536
#endif
#define METERS 4096

const bit<16> SAMPLE_EVERY = 500;
const bit<6> DSCP_LINE_B = 19;
const bit<6> DSCP_LINE_C = 11;
const bit<8> ANY_DSCP = 0xff;
const bit<8> ROCE_CONGESTION_NOTICE = 0x81;

/* Traffic. */
const bit<8> OTHER = 0;
const bit<8> TCP = 1;
const bit<8> ROCE = 2;
const bit<8> UNREADABLE = 3;

/* Verdicts. */
const bit<32> PASSED = 0;
const bit<32> NOT_ADMITTED = 1;
const bit<32> WRONG_FLAGS = 2;
const bit<32> OVER_VOLUME = 3;
const bit<32> OVER_RATE = 4;
const bit<32> UNJUDGED = 5;

/* News, a bit each. */
const bit<8> NEWS_SAMPLE = 1;
const bit<8> NEWS_WRONG_FLAGS = 2;
const bit<8> NEWS_OVER_VOLUME = 4;
const bit<8> NEWS_CLOSED = 8;

header ethernet_t { bit<96> addresses; bit<16> ether_type; }
header tag_t { bit<16> control_bits; bit<16> ether_type; }
header ipv4_t {
  bit<4> version; bit<4> words; bit<6> dscp; bit<2> ecn; bit<16> length;
  bit<16> id; bit<2> flags; bit<1> more; bit<13> offset;
  bit<8> ttl; bit<8> protocol; bit<16> checksum;
  bit<32> source; bit<32> destination;
}
header ipv4_options_t { varbit<320> bits; }
header ipv6_t {
  bit<4> version; bit<6> dscp; bit<2> ecn; bit<20> label;
  bit<16> length; bit<8> protocol; bit<8> hops;
  bit<128> source; bit<128> destination;
}
header options_t { bit<8> protocol; bit<8> length; }
header options_rest_t { varbit<16368> bits; }
header fragment_t { bit<8> protocol; bit<8> reserved; bit<13> offset; bit<3> flags; bit<32> id; }
header tcp_t {
  bit<16> source; bit<16> destination; bit<64> numbers;
  bit<4> words; bit<9> flags; bit<1> rst; bit<1> syn; bit<1> fin; bit<48> rest;
}
header udp_t { bit<16> source; bit<16> destination; bit<32> rest; }
header roce_t { bit<8> opcode; bit<32> before; bit<24> queue_pair; bit<32> after; }

struct headers_t {
  ethernet_t ethernet;
  tag_t outer_tag;
  tag_t inner_tag;
  ipv4_t ipv4;
  ipv4_options_t ipv4_options;
  ipv6_t ipv6;
  options_t options1;
  options_rest_t rest1;
  options_t options2;
  options_rest_t rest2;
  options_t options3;
  options_rest_t rest3;
  fragment_t fragment;
  tcp_t tcp;
  udp_t udp;
  roce_t roce;
}

struct packet_t {
  bit<128> address;
  bit<128> source;
  bit<6> dscp;
  bit<8> traffic;
  bit<24> number;        /* The port or the queue pair. */
  bit<8> protocol;
  bit<32> length;        /* What the network layer says it carries, */
  bit<32> header_bytes;  /* and how much of that has proved to be headers. */
  bit<1> fragment;
}

struct linegate_report { bit<128> address; bit<8> traffic; bit<24> number; bit<8> news; bit<64> serial; }

#define OPTIONS_STATE(n, next)                                                    \
  state options##n {                                                              \
    in_packet.extract(h.options##n);                                              \
    in_packet.extract(h.rest##n, (bit<32>)h.options##n.length * 64 + 48);         \
    p.header_bytes = p.header_bytes + (bit<32>)h.options##n.length * 8 + 8;       \
    p.protocol = h.options##n.protocol;                                           \
    transition select(h.options##n.protocol) { 0: next; 43: next; 60: next; 44: fragment; default: transport; } \
  }

parser ReadHeaders(packet_in in_packet, out headers_t h, inout packet_t p, inout standard_metadata_t standard) {
  state start {
    p.header_bytes = 0;
    p.fragment = 0;
    in_packet.extract(h.ethernet);
    transition select(h.ethernet.ether_type) {
      0x8100: outer_tag; 0x88a8: outer_tag; 0x0800: ipv4; 0x86dd: ipv6; default: accept;
    }
  }
  state outer_tag {
    in_packet.extract(h.outer_tag);
    transition select(h.outer_tag.ether_type) {
      0x8100: inner_tag; 0x88a8: inner_tag; 0x0800: ipv4; 0x86dd: ipv6; default: accept;
    }
  }
  state inner_tag {
    in_packet.extract(h.inner_tag);
    transition select(h.inner_tag.ether_type) { 0x0800: ipv4; 0x86dd: ipv6; default: accept; }
  }

  state ipv4 {
    in_packet.extract(h.ipv4);
    verify(h.ipv4.words >= 5, error.HeaderTooShort);
    p.address = (bit<128>)0xffff00000000 | (bit<128>)h.ipv4.destination;
    p.source = (bit<128>)0xffff00000000 | (bit<128>)h.ipv4.source;
    p.dscp = h.ipv4.dscp;
    p.fragment = h.ipv4.more;
    p.protocol = h.ipv4.protocol;
    p.length = (bit<32>)h.ipv4.length;
    p.header_bytes = (bit<32>)h.ipv4.words * 4;
    in_packet.extract(h.ipv4_options, ((bit<32>)h.ipv4.words - 5) * 32);
    /* A later fragment is of no use without the first, which is judged. */
    transition select(h.ipv4.offset) { 0: transport; default: accept; }
  }

  state ipv6 {
    in_packet.extract(h.ipv6);
    p.address = h.ipv6.destination;
    p.source = h.ipv6.source;
    p.dscp = h.ipv6.dscp;
    p.protocol = h.ipv6.protocol;
    p.length = (bit<32>)h.ipv6.length;
    transition select(h.ipv6.protocol) { 0: options1; 43: options1; 60: options1; 44: fragment; default: transport; }
  }
  OPTIONS_STATE(1, options2)
  OPTIONS_STATE(2, options3)
  OPTIONS_STATE(3, accept)
  state fragment {
    in_packet.extract(h.fragment);
    p.fragment = 1;
    p.protocol = h.fragment.protocol;
    p.header_bytes = p.header_bytes + 8;
    transition select(h.fragment.offset) { 0: transport; default: accept; }
  }

  state transport {
    transition select(p.protocol) { 6: tcp; 17: udp; default: accept; }
  }
  state tcp {
    in_packet.extract(h.tcp);
    transition accept;
  }
  state udp {
    in_packet.extract(h.udp);
    transition select(h.udp.destination) { 4791: roce; default: accept; }
  }
  state roce {
    in_packet.extract(h.roce);
    transition accept;
  }
}

/* From the headers that the parser could read before the packet ended. */
control Classify(in headers_t h, inout packet_t p) {
  apply {
    bool first4 = h.ipv4.isValid() && h.ipv4.words >= 5 && h.ipv4.offset == 0;
    bool first6 = h.ipv6.isValid() && !(h.fragment.isValid() && h.fragment.offset != 0);
    bool options = p.protocol == 0 || p.protocol == 43 || p.protocol == 44 || p.protocol == 60;
    p.traffic = OTHER;
    p.number = 0;
    if (h.tcp.isValid() && p.length >= p.header_bytes + 20) {
      p.traffic = TCP;
      p.number = (bit<24>)h.tcp.destination;
      p.header_bytes = p.header_bytes + (bit<32>)h.tcp.words * 4;
    } else if (h.roce.isValid() && h.roce.opcode != ROCE_CONGESTION_NOTICE) {
      p.traffic = ROCE;
      p.number = h.roce.queue_pair;
      p.header_bytes = p.header_bytes + 24;  /* UDP, the base transport header, and the checksum at the end. */
    } else if ((first4 && p.protocol == 6) || (first6 && (p.protocol == 6 || options))) {
      p.traffic = UNREADABLE;
    }
  }
}

control Admission(in headers_t h, inout packet_t p, out bool passes) {
  @name(".linegate_totals") counter(UNJUDGED, CounterType.packets) totals;
  @name(".linegate_counters") counter(FLOWS, CounterType.packets_and_bytes) counters;
  @name(".linegate_meters") meter(METERS, MeterType.bytes) meters;
  /* A slot's state starts afresh when an entry with another tag first uses it, so the driver writes no register. */
  register<bit<32>>(FLOWS) tags;
  register<bit<64>>(FLOWS) payloads;
  register<bit<16>>(FLOWS) since_sample;
  register<bit<8>>(FLOWS) told;

  bit<32> slot = 0;
  bit<32> tag = 0;
  bit<128> client = 0;
  bit<8> dscp = 0;
  bit<16> meter_index = 0;
  bit<64> payload_max = 0;
  bool admitted = false;
  bit<32> verdict = UNJUDGED;

  @name(".linegate_admit")
  action admit(bit<32> its_slot, bit<32> its_tag, bit<128> its_client, bit<8> its_dscp, bit<16> its_meter,
               bit<64> its_payload_max) {
    admitted = true;
    slot = its_slot;
    tag = its_tag;
    client = its_client;
    dscp = its_dscp;
    meter_index = its_meter;
    payload_max = its_payload_max;
  }
  @name(".linegate_deny") action deny() { verdict = NOT_ADMITTED; }

  /* The flags are in the address, or the port stands for them, so one exact match checks them all. */
  @name(".linegate_flows") table flows {
    key = { p.address: exact; p.traffic: exact; p.number: exact; }
    actions = { admit; @defaultonly NoAction; }
    size = FLOWS;
    support_timeout = true;
  }
  @name(".linegate_guards") table guards {
    key = { p.address: ternary; p.traffic: exact; p.number: ternary; }
    actions = { deny; @defaultonly NoAction; }
    size = 16384;
  }

  apply {
    Classify.apply(h, p);
    /* It can neither open a connection nor carry a byte. */
    bool empty = p.traffic == TCP && p.length == p.header_bytes && h.tcp.syn == 0 && p.fragment == 0;
    if (p.traffic != OTHER && p.fragment == 0) flows.apply();

    if (admitted) {
      bit<32> last_tag;
      bit<64> payload;
      bit<16> packets;
      bit<8> known;
      bit<8> news = 0;
      tags.read(last_tag, slot);
      payloads.read(payload, slot);
      since_sample.read(packets, slot);
      told.read(known, slot);
      if (last_tag != tag) {
        payload = 0;
        packets = 0;
        known = 0;
      }

      if ((client != 0 && client != p.source) || (dscp != ANY_DSCP && dscp != (bit<8>)p.dscp)) {
        if (!empty) {
          verdict = WRONG_FLAGS;
          news = NEWS_WRONG_FLAGS;
        }
      } else {
        verdict = PASSED;
        if (!empty) {
          bit<2> colour = V1MODEL_METER_COLOR_GREEN;
          if (meter_index != 0) meters.execute_meter((bit<32>)meter_index, colour);
          if (colour == V1MODEL_METER_COLOR_RED) {
            verdict = OVER_RATE;
          } else {
            if (p.length > p.header_bytes) payload = payload + (bit<64>)(p.length - p.header_bytes);
            if (payload > payload_max) {
              verdict = OVER_VOLUME;
              news = NEWS_OVER_VOLUME;
            }
          }
        }
      }
      if (verdict == PASSED) {
        counters.count(slot);
        packets = packets + 1;
        if (packets == SAMPLE_EVERY) {
          packets = 0;
          news = NEWS_SAMPLE;
        }
        if (p.traffic == TCP && (h.tcp.fin == 1 || h.tcp.rst == 1)) news = news | NEWS_CLOSED;
      }

      news = news & ~known;
      /* A switch sends no digest that equals one it has just sent. The serial tells two samples apart. */
      if (news != 0) digest<linegate_report>(1, {p.address, p.traffic, p.number, news, payload + (bit<64>)tag});
      tags.write(slot, tag);
      payloads.write(slot, payload);
      since_sample.write(slot, packets);
      told.write(slot, known | (news & ~NEWS_SAMPLE));
    } else if (p.traffic != OTHER && !empty) {
      /* The node's other RDMA traffic shares the one port, and is told apart by its class. */
      if (p.traffic != ROCE || p.dscp == DSCP_LINE_B || p.dscp == DSCP_LINE_C) guards.apply();
    }

    if (verdict != UNJUDGED) totals.count(verdict);
    passes = verdict == PASSED || verdict == UNJUDGED;
  }
}

control Wires(inout headers_t h, inout packet_t p, inout standard_metadata_t standard) {
  Admission() admission;
  @name(".linegate_forward") action forward(bit<9> port) { standard.egress_spec = port; }
  action drop() { mark_to_drop(standard); }
  @name(".linegate_wires") table wires {
    key = { standard.ingress_port: exact; }
    actions = { forward; @defaultonly drop; }
    const default_action = drop();
    size = 512;
  }

  apply {
    bool passes;
    admission.apply(h, p, passes);
    if (passes) {
      wires.apply();
    } else {
      drop();
    }
  }
}

control WriteHeaders(packet_out out_packet, in headers_t h) { apply { out_packet.emit(h); } }
control NoEgress(inout headers_t h, inout packet_t p, inout standard_metadata_t standard) { apply {} }
/* No header is changed. */
control VerifyChecksums(inout headers_t h, inout packet_t p) { apply {} }
control ComputeChecksums(inout headers_t h, inout packet_t p) { apply {} }

V1Switch(ReadHeaders(), VerifyChecksums(), Wires(), NoEgress(), ComputeChecksums(), WriteHeaders()) main;
