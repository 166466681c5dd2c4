#include <set>

#include "gate/switch/rig_test.hpp"

namespace linegate::switching {
namespace {

using protocol::DataPorts;
using protocol::Ip;
using protocol::Place;
using enum Event::Kind;

Ip ip(std::string_view text) { return Ip::parse(text).value(); }

const DataPorts node4 = DataPorts::parse("10.0.2.2:7001-7100").value();
const DataPorts node6 = DataPorts::parse("[fd00:2::/64]:7000").value();
const DataPorts host6 = DataPorts::parse("[fd00:3::2]:7000-7003").value();
const Ip client4 = ip("10.0.1.2"), client6 = ip("fd00:1::2"), stranger4 = ip("10.0.1.66"), stranger6 = ip("fd00:1::66");
constexpr protocol::Flags flags{.agent = 77, .domain = 5, .modality = protocol::Modality::image, .memory_class = 4};

Flow flow_to(const DataPorts& node, std::uint64_t id, std::uint64_t bytes = 1 << 30) {
  Flow flow{.id = id, .node = node, .flags = flags, .source = node.address.is_v4() ? client4 : client6, .bytes = bytes};
  flow.flags.flow = id;
  return flow;
}

Place with_flags(void (*change)(protocol::Flags&)) {
  auto other = flow_to(node6, 6).flags;
  change(other);
  return node6.place_of(other);
}

TEST_P(OnEachSwitch, ThePacketTableHolds) {
  open();
  for (const auto& node : {node4, node6, host6}) table->guard(node);
  auto rdma = flow_to(node4, 4);
  rdma.queue_pair = 0x10011;
  auto anyone = flow_to(host6, 1);
  anyone.source = client4;
  const Place at4 = add(flow_to(node4, 4)).value(), at6 = add(flow_to(node6, 6)).value();
  const Place pair = add(rdma).value(), open6 = add(anyone).value();
  const Place free4{node4.address, 7050}, free6 = with_flags([](auto& f) { f.flow = 7; });
  const Place ssh4{node4.address, 22}, ssh6{at6.address, 22}, elsewhere6{ip("fd00:9::2"), 7000};
  const Place other_pair{.address = node4.address, .queue_pair = 0x11};
  const std::vector<std::uint8_t> three{Frame::hop_by_hop, Frame::destination_options, Frame::routing};
  const std::vector<std::uint8_t> four(4, Frame::destination_options);
  constexpr auto line_c = protocol::dscp_line_c;
  constexpr bool pass = true, drop = false;

  const std::vector<std::tuple<const char*, Frame, bool>> rows{
      {"admitted SYN, IPv4", {.to = at4, .from = client4, .flags = Frame::syn, .payload = 0}, pass},
      {"admitted SYN, IPv6", {.to = at6, .from = client6, .flags = Frame::syn, .payload = 0}, pass},
      {"admitted data, IPv4", {at4, client4}, pass},
      {"admitted data, IPv6", {at6, client6}, pass},
      {"admitted, with a VLAN tag", {.to = at4, .from = client4, .tags = 1}, pass},
      {"admitted, with two", {.to = at6, .from = client6, .tags = 2}, pass},
      {"admitted, with IPv4 options", {.to = at4, .from = client4, .options = {1, 1}}, pass},
      {"admitted, with IPv6 options", {.to = at6, .from = client6, .options = three}, pass},
      {"admitted over the other family, so from any source", {open6, stranger6}, pass},
      {"admitted RoCE", {pair, client4}, pass},

      {"no entry: SYN", {.to = free4, .from = client4, .flags = Frame::syn, .payload = 0}, drop},
      {"no entry: SYN and ACK", {.to = free6, .from = client6, .flags = Frame::syn | Frame::ack, .payload = 0}, drop},
      {"no entry: one byte", {.to = free4, .from = client4, .payload = 1}, drop},
      {"no entry: FIN with data", {.to = free6, .from = client6, .flags = Frame::fin}, drop},
      {"no entry: the first port", {{node4.address, 7001}, client4}, drop},
      {"no entry: the last port", {{node4.address, 7100}, client4}, drop},
      {"no entry: a port of an IPv6 host", {{host6.address, 7003}, client6}, drop},
      {"no entry: behind VLAN tags", {.to = free4, .from = client4, .tags = 2}, drop},
      {"no entry: behind IPv4 options", {.to = free4, .from = client4, .options = {1}}, drop},
      {"no entry: behind IPv6 options", {.to = free6, .from = client6, .options = three}, drop},
      {"no entry: RoCE in a line's class", {other_pair, client4, line_c}, drop},

      {"another agent", {with_flags([](auto& f) { ++f.agent; }), client6}, drop},
      {"another domain", {with_flags([](auto& f) { ++f.domain; }), client6}, drop},
      {"another modality", {with_flags([](auto& f) { f.modality = protocol::Modality::text; }), client6}, drop},
      {"another memory class", {with_flags([](auto& f) { --f.memory_class; }), client6}, drop},
      {"another line, IPv4", {at4, client4, line_c}, drop},
      {"no line, IPv6", {at6, client6, 0}, drop},
      {"no line, RoCE", {pair, client4, 0}, drop},
      {"another source, IPv4", {at4, stranger4}, drop},
      {"another source, IPv6", {at6, stranger6}, drop},
      {"another source, RoCE", {pair, stranger4}, drop},

      {"first fragment, IPv4", {.to = at4, .from = client4, .fragment = Frame::more_follow}, drop},
      {"first fragment, IPv6", {.to = at6, .from = client6, .fragment = Frame::more_follow}, drop},
      {"first fragment that looks empty", {.to = free4, .from = client4, .payload = 0, .fragment = 0x2000}, drop},
      {"half a TCP header", {.to = at4, .from = client4, .transport_cut_to = 8}, drop},
      {"half a TCP header, padded", {.to = at4, .from = client4, .transport_cut_to = 8, .padding = 20}, drop},
      {"more IPv6 options than are read", {.to = at6, .from = client6, .options = four}, drop},

      {"a reply's ACK", {.to = free4, .from = client4, .payload = 0}, pass},
      {"a reply's ACK, padded", {.to = free4, .from = client4, .payload = 0, .padding = 6}, pass},
      {"a reply's FIN", {.to = free6, .from = client6, .flags = Frame::fin | Frame::ack, .payload = 0}, pass},
      {"a reply's ACK, at a port that is another flow's by now", {.to = at4, .from = stranger4, .payload = 0}, pass},

      {"another port, IPv4", {ssh4, stranger4}, pass},
      {"another port, IPv6", {ssh6, stranger6}, pass},
      {"the port before the first", {{node4.address, 7000}, client4}, pass},
      {"the port after the last", {{node4.address, 7101}, client4}, pass},
      {"another host, IPv4", {{ip("10.0.2.3"), 7050}, client4}, pass},
      {"another prefix", {elsewhere6, client6}, pass},
      {"an IPv6 host's neighbour", {{ip("fd00:3::3"), 7000}, client6}, pass},
      {"UDP to a data port's number", {.to = free4, .from = client4, .protocol = Frame::udp}, pass},
      {"ICMP", {.to = free4, .from = client4, .protocol = Frame::icmp}, pass},
      {"the node's other RoCE", {other_pair, stranger4, 26}, pass},
      {"first fragment to another port", {.to = ssh6, .from = client6, .fragment = Frame::more_follow}, pass},
      {"later fragment, IPv4", {.to = free4, .from = client4, .fragment = 100}, pass},
      {"later fragment, IPv6", {.to = free6, .from = client6, .fragment = 100}, pass},
      {"IPv6 options to another port", {.to = ssh6, .from = client6, .options = three}, pass},
      {"unreadable, to another host", {.to = elsewhere6, .from = client6, .options = four}, pass},
  };
  for (const auto& [name, frame, verdict] : rows) EXPECT_EQ(passes(frame), verdict) << name;

  EXPECT_TRUE(eventually([&] { return table->totals().not_admitted >= 21; }));
  EXPECT_EQ(table->totals().not_admitted, 21);
  EXPECT_EQ(table->totals().passed, 10);
  EXPECT_EQ(table->totals().wrong_flags, 6);
  EXPECT_TRUE(eventually([&] { return told(wrong_flags, 6) == 1 && told(wrong_flags, 4) == 2; }));
}

TEST_P(OnEachSwitch, AFlowIsCountedSampledAndCutAFifthPastItsVolume) {
  open();
  table->guard(node6);
  const Frame data{.to = add(flow_to(node6, 1, 1'000'000)).value(), .from = client6, .payload = 1000};
  for (int packet = 0; packet < 1216; ++packet) ASSERT_TRUE(passes(data)) << packet;
  auto last = data;
  last.payload = 384;  // 1.2 MB, and 16 KiB for the handshake.
  EXPECT_TRUE(passes(last));
  EXPECT_EQ(told(over_volume, 1), 0);
  last.payload = 1;
  EXPECT_FALSE(passes(last));
  EXPECT_FALSE(passes(data));

  const std::uint64_t headers = 14 + 40 + 24;
  EXPECT_EQ(table->rows(10).at(0).counters, (Counters{1217, 1'216'384 + 1217 * headers}));
  EXPECT_TRUE(eventually([&] { return told(over_volume, 1) == 1 && told(sample, 1) == 2; }));
  last.payload = 0;
  EXPECT_TRUE(passes(last)) << "the node's refusal must still reach the client";

  table->remove(1);
  EXPECT_EQ(add(flow_to(node6, 1, 1000)), data.to);
  EXPECT_TRUE(passes(data)) << "a place's next flow starts afresh";
  EXPECT_EQ(table->rows(10).at(0).counters.packets, 1);
}

TEST_P(OnEachSwitch, ATenantsFlowsShareItsRateAndSlowNoOther) {
  settings.tenant_rates["slow"] = 100'000;
  open();
  std::vector<Frame> frames;
  for (const auto* tenant : {"slow", "slow", "fast"}) {
    auto flow = flow_to(node4, frames.size());
    flow.tenant = tenant;
    frames.push_back({.to = add(flow).value(), .from = client4, .payload = 1400});
  }
  const auto start = std::chrono::steady_clock::now();
  double slow_bytes = 0;
  for (int round = 0; round < 300; ++round) {
    slow_bytes += 1458 * (passes(frames[0]) + passes(frames[1]));
    ASSERT_TRUE(passes(frames[2]));
  }
  EXPECT_GE(slow_bytes, 250'000);
  EXPECT_LE(slow_bytes, 270'000 + 100'000 * seconds_of(std::chrono::steady_clock::now() - start));
  EXPECT_TRUE(eventually([&] { return passes(frames[0]); }));
}

TEST_P(OnEachSwitch, AnEntryEndsOnFinResetOrRemoval) {
  open();
  table->guard(node4);
  std::array<Place, 4> at;
  for (std::uint64_t id = 0; id < at.size(); ++id) at[id] = add(flow_to(node4, id)).value();
  EXPECT_TRUE(passes({.to = at[3], .from = stranger4, .flags = Frame::rst, .payload = 0}));
  EXPECT_TRUE(passes({.to = at[0], .from = client4, .flags = Frame::fin | Frame::ack}));
  EXPECT_TRUE(passes({.to = at[1], .from = client4, .flags = Frame::rst, .payload = 0}));
  table->remove(2);

  EXPECT_TRUE(eventually([&] { return told(closed, 0) == 1 && told(closed, 1) == 1; }));
  for (std::size_t id = 0; id < 3; ++id) {
    EXPECT_TRUE(eventually([&] { return !passes({at[id], client4}); })) << id;
    EXPECT_TRUE(passes({.to = at[id], .from = client4, .payload = 0})) << "the reply goes on";
  }
  EXPECT_TRUE(passes({at[3], client4})) << "a stranger's reset ends nothing";
  EXPECT_EQ(table->size(), 1);
}

TEST_P(OnEachSwitch, AnIdleEntryIsRemoved) {
  settings.idle = 500ms;
  open();
  table->guard(node6);
  const Place at = add(flow_to(node6, 1)).value();
  EXPECT_TRUE(eventually([&] { return told(idle, 1) == 1; }));
  EXPECT_EQ(table->size(), 0);
  EXPECT_TRUE(eventually([&] { return !passes({at, client6}); }));
}

TEST_P(OnEachSwitch, AFullTableRefusesNewFlowsAndEvictsNone) {
  settings.flows = 300;
  open();
  table->guard(node6);
  std::set<Place> places;
  for (std::uint64_t id = 0; id < 4; ++id) places.insert(add(flow_to(host6, id * 4)).value());
  EXPECT_EQ(places.size(), 4) << "each port stands for one flow";
  EXPECT_EQ(add(flow_to(host6, 16)), unexpected(Refusal::full));

  std::atomic<int> added = 0, refused = 0;
  for (std::uint64_t id = 100; id < 500; ++id) {
    table->add(flow_to(node6, id), [&](Switch::Added outcome) { ++(outcome ? added : refused); });
  }
  ASSERT_TRUE(eventually([&] { return added + refused == 400; }));
  EXPECT_EQ(added, 296);
  for (const auto& row : table->rows(1000)) EXPECT_TRUE(passes({row.place, client6})) << row.flow;
  table->remove(100);
  EXPECT_TRUE(add(flow_to(node6, 500)));
}

TEST_P(OnEachSwitch, FlowsAndGuardsOutliveTheGate) {
  open();
  table->guard(node4);
  table->guard(node6);
  const Frame data{.to = add(flow_to(node6, 1ULL << 60, 0)).value(), .from = client6, .payload = 1000};
  const Frame unadmitted{{node4.address, 7050}, client4};
  for (int packet = 0; packet < 8; ++packet) ASSERT_TRUE(passes(data));
  EXPECT_FALSE(Switch::open(settings, {})) << "a second gate is turned away";

  table.reset();
  EXPECT_TRUE(passes(data));
  EXPECT_FALSE(passes(unadmitted));

  settings.flows = 5000;
  if (GetParam() != Kind::p4) settings.kind = GetParam() == Kind::tc ? Kind::xdp : Kind::tc;
  open();
  EXPECT_FALSE(passes(unadmitted));
  const auto rows = table->rows(10);
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(std::tuple(rows[0].flow, rows[0].place, rows[0].source, rows[0].counters.packets),
            std::tuple(1ULL << 60, data.to, client6, 9));
  for (int packet = 9; packet < 16; ++packet) EXPECT_TRUE(passes(data));
  EXPECT_FALSE(passes(data)) << "what it sent before the restart still counts";
  EXPECT_TRUE(eventually([&] { return told(over_volume, 1ULL << 60) == 1; }));

  table.reset();
  EXPECT_TRUE(eventually([&] { return Switch::clear(settings).has_value(); }));
  EXPECT_TRUE(passes(unadmitted));
  EXPECT_TRUE(passes(data));
}

INSTANTIATE_TEST_SUITE_P(, OnEachSwitch, testing::Values(Kind::xdp, Kind::tc, Kind::p4), [](const auto& info) {
  return info.param == Kind::xdp ? "xdp" : info.param == Kind::tc ? "tc" : "bmv2";
});

class OnBmv2 : public OnEachSwitch {};

TEST_P(OnBmv2, ASwitchThatRestartsIsFilledAgain) {
  open();
  table->guard(node4);
  const Place at = add(flow_to(node4, 1)).value();
  stop_bmv2();
  EXPECT_EQ(add(flow_to(node4, 2)), unexpected(Refusal::failed));
  start_bmv2();
  EXPECT_TRUE(eventually([&, id = 3]() mutable { return add(flow_to(node6, id++)).has_value(); }));
  EXPECT_TRUE(passes({at, client4}));
  EXPECT_FALSE(passes({{node4.address, 7050}, client4}));
}

INSTANTIATE_TEST_SUITE_P(, OnBmv2, testing::Values(Kind::p4));

}  // namespace
}  // namespace linegate::switching
