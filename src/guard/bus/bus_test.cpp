#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "common/files/csv.hpp"
#include "guard/bus/clock.hpp"
#include "guard/bus/dbc.hpp"
#include "guard/bus/e2e.hpp"
#include "guard/bus/someip.hpp"

namespace linegate::bus {
namespace {

using Payload = std::vector<std::uint8_t>;

Payload from_hex(std::string_view hex) {
  Payload bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2)
    bytes.push_back(std::stoi(std::string{hex.substr(i, 2)}, nullptr, 16));
  return bytes;
}

TEST(Signal, EveryPlaceAndLengthReadsBackAndTouchesNoOtherBit) {
  std::mt19937_64 random{1};
  for (const bool big : {false, true}) {
    for (std::uint32_t first = 0; first < 16; ++first) {
      for (std::uint32_t bits = 1; bits <= 64; ++bits) {
        const Signal signal{.first_bit = first, .bits = bits, .big_endian = big};
        const std::uint64_t raw = random() >> (64 - bits);
        Payload payload(signal.bytes_needed(), 0xFF);
        signal.put_raw(payload, raw);
        ASSERT_EQ(signal.raw(payload), raw);
        signal.put_raw(payload, ~std::uint64_t{0});
        ASSERT_EQ(payload, Payload(payload.size(), 0xFF));
      }
    }
  }
}

TEST(Signal, AValueOutOfRangeIsWrittenAsTheNearestAndNeverWraps) {
  const Signal signal{.bits = 8, .coding = Coding::signed_integer, .scale = 0.5};
  Payload payload(1);
  for (const auto& [asked, held] : {std::pair{1e9, 63.5}, {-1e9, -64.0}, {-1.3, -1.5}}) {
    signal.put(payload, asked);
    EXPECT_EQ(signal.value(payload), held);
  }
}

TEST(Dbc, CommentsAndKeywordListsHideNothingAndInventNothing) {
  const auto database = parse_dbc(
      "NS_ :\r\n\tBA_\r\n\tSG_MUL_VAL_\r\nBS_:\r\nCM_ \"a \\\" and\nBO_ 9 GHOST: 8 X\";\n// BO_ 8 \"\n"
      "BO_ 2147483649 A : 8 X\n SG_ S:7|32@0+(1,+0)[0|0]\"\" X\nSIG_VALTYPE_ 2147483649 S : 1;",
      "a.dbc");
  ASSERT_TRUE(database) << database.error();
  ASSERT_EQ(database->size(), 1U);
  EXPECT_EQ(database->at(extended_id | 1).signals.at(0).value(from_hex("3FC00000")), 1.5);
}

TEST(Dbc, AMistakeIsNamedWithItsLine) {
  const std::string head = "BO_ 1 A: 8 X\n SG_ S m0M : 0|8@1+ (1,0) [0|0] \"\" X\n";
  EXPECT_EQ(parse_dbc(head + " SG_ T : 0|8@2+", "a.dbc").error(), "a.dbc:3: expected '1' here");
  EXPECT_EQ(parse_dbc(head + "SG_MUL_VAL_ 1 S S 0-0;", "a.dbc").error(), "a.dbc:1: the multiplexers of S form a loop");
}

TEST(Parsers, DamagedInputIsReadOrRefusedWithinItsBounds) {
  const std::string dbc =
      "BO_ 1 A: 8 X\n SG_ S M : 0|8@1+ (1,0) [0|0] \"\" X\n SG_ T m1 : 15|32@0- (0.5,1) [0|0] \"\" X\n"
      "SG_MUL_VAL_ 1 T S 1-2, 4-4;\nSIG_VALTYPE_ 1 T : 1;\nBA_ \"SystemSignalLongSymbol\" SG_ 1 T \"U\";\n";
  const Payload datagram = from_hex("1001800100000010000000010101220000000011AABBCCDD");
  std::mt19937 random{2};
  Reassembler reassembler;
  std::size_t accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = dbc.substr(0, 1 + random() % (2 * dbc.size()));
    text[random() % text.size()] = dbc[random() % dbc.size()];
    for (const auto& [id, layout] : parse_dbc(text, "a.dbc").value_or(Database{})) {
      const Payload payload(random() % 9, 1);
      for (const Signal& signal : layout.signals)
        accepted += signal.bits <= 64 && layout.holds(signal, payload) && signal.raw(payload) > 0;
    }
    Payload bytes = datagram;
    bytes[random() % bytes.size()] = random();
    for (Bytes rest = bytes; const auto piece = take_someip(rest);) accepted += reassembler.add(*piece).has_value();
  }
  EXPECT_GT(accepted, 1000U);
}

TEST(E2e, TheCrcsHaveTheirCheckValues) {
  EXPECT_EQ(crc16(from_hex("313233343536373839")), 0x29B1);
  EXPECT_EQ(crc32p4(from_hex("313233343536373839")), 0x1697D06AU);
}

TEST(E2e, ThePublishedVectorsAreWrittenAndRead) {
  auto table = files::CsvReader::open("../shared/data/robot/e2e/vectors.csv",
                                      {"kind", "data_id_hex", "offset_bytes", "counter", "bytes_hex", "crc_hex"});
  if (!table) GTEST_SKIP() << table.error();
  int rows = 0;
  for (; table->next().value(); ++rows) {
    const auto hex = [&](std::size_t column) { return std::stoul(std::string{table->text(column)}, nullptr, 16); };
    const Payload bytes = from_hex(table->text(4));
    if (table->text(0).starts_with("crc")) {
      EXPECT_EQ(table->text(0) == "crc16" ? crc16(bytes) : crc32p4(bytes), hex(5));
      continue;
    }
    const Protection e2e{table->text(0).back() - '0', static_cast<std::uint32_t>(hex(1)), hex(2)};
    Payload written(bytes.size());
    e2e.protect(written, hex(3));
    EXPECT_EQ(written, bytes);
    EXPECT_EQ(e2e.check(bytes), hex(3));
  }
  EXPECT_EQ(rows, 24);
}

TEST(E2e, AnyFlippedBitAnotherDataIdOrACutIsSeen) {
  for (const int profile : {4, 5}) {
    const Protection e2e{profile, 0x1234, 2};
    Payload payload(20, 7);
    e2e.protect(payload, 9);
    ASSERT_EQ(e2e.check(payload), 9U);
    EXPECT_FALSE((Protection{profile, 0x1235, 2}.check(payload)));
    EXPECT_FALSE(e2e.check(Bytes{payload}.first(4)));
    for (std::size_t bit = 0; bit < payload.size() * 8; ++bit) {
      Payload damaged = payload;
      damaged[bit / 8] ^= 1 << bit % 8;
      EXPECT_FALSE(e2e.check(damaged)) << bit;
    }
  }
}

TEST(SomeIp, SegmentsJoinOnlyWhenNoneIsMissing) {
  Reassembler reassembler;
  Payload bytes;
  const auto add = [&](std::uint16_t session, std::uint8_t offset, bool more) {
    bytes.assign(16, offset);
    return reassembler.add({.id = 1, .session = session, .type = 0x22, .payload = bytes, .segment = {{offset, more}}});
  };
  EXPECT_FALSE(add(1, 0, true));
  EXPECT_FALSE(add(1, 32, false));
  EXPECT_FALSE(add(2, 0, true));
  EXPECT_FALSE(add(3, 16, false));
  EXPECT_FALSE(add(4, 0, true));
  const auto whole = add(4, 16, false);
  ASSERT_TRUE(whole);
  EXPECT_EQ(whole->type, 2);
  EXPECT_EQ(whole->payload.size(), 32U);
  EXPECT_EQ(whole->payload[31], 16);
}

TEST(Clock, IsWithinTwoMicrosecondsUnderDriftJitterAndLateArrivals) {
  Duration worst{};
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random{seed};
    std::normal_distribution<double> jitter_ns{0, 20'000};
    const double ppm = seed % 2 == 0 ? 100 : -100;
    ClockEstimator clock;
    for (int i = 0; i < 12'000; ++i) {
      const Duration ours = 1'800'000'000s + i * 10ms;
      const Duration theirs = 5s + i * 10ms + Duration{std::llround(i * 10 * ppm)};
      clock.add(theirs, ours + Duration{std::llround(jitter_ns(random))} + (i % 500 == 499 ? 900us : 0us));
      if (i >= 6'000) worst = std::max(worst, std::chrono::abs(clock.to_ours(theirs) - ours));
    }
    EXPECT_NEAR(clock.drift_ppm(), ppm, 0.1) << "seed " << seed;
  }
  std::printf("worst clock error after a minute at 100 Hz: %.2f us\n", seconds_of(worst) * 1e6);
  EXPECT_LT(worst, 2us);
}

TEST(Track, InterpolatesAndLooksAheadByOneGapAtMost) {
  Track track;
  track.add(10ms, 5);
  track.add(10ms, 1);
  EXPECT_EQ(track.at(50ms), 1);
  track.add(20ms, 2);
  track.add(30ms, 4);
  for (const auto& [time, value] : {std::pair{0ms, 1.0}, {15ms, 1.5}, {25ms, 3.0}, {35ms, 5.0}, {900ms, 6.0}}) {
    EXPECT_DOUBLE_EQ(track.at(time), value);
  }
}

}  // namespace
}  // namespace linegate::bus
