#include <gtest/gtest.h>

#include <random>

#include "common/seal/seal.hpp"
#include "fabric/protocol/envelope.hpp"
#include "fabric/protocol/stamp.hpp"

namespace linegate::protocol {
namespace {

constexpr std::string_view usual =
    R"(domain="medical", modality=text, bytes=1834, memory=52428800, pack="3f9a61c2", template="00ff")";

std::optional<Stamp> parsed(std::string_view line) {
  Stamp stamp;
  return stamp.read(line) ? std::optional{stamp} : std::nullopt;
}

TEST(Stamp, IsWrittenAsItIsRead) {
  const Stamp stamp{"medical", Modality::text, 1834, 52428800, "3f9a61c2", "00ff"};
  EXPECT_EQ(parsed(usual), stamp);
  EXPECT_EQ(stamp.text(), usual);
  EXPECT_EQ(Stamp{}.text(), "");
  EXPECT_EQ(parsed(Stamp{.memory = UINT64_MAX}.text())->memory, 999'999'999'999'999);
}

TEST(Stamp, TakesAllThatTheStandardAllows) {
  for (const char* line : {"bytes=7", "  bytes=007", "a,bytes=7\t,\tb=?0", "bytes=1, bytes=7", "bytes=7;unit=B; x",
                           R"(x=( 1 "a, bytes=9" b;c=1.5 );d, bytes=7)", "x=(), *y=:aGk=:, z=-1.125, bytes=7",
                           R"(x="\"\\", y=a/b:c, bytes=7 )"}) {
    EXPECT_EQ(parsed(line), Stamp{.bytes = 7}) << line;
  }
}

TEST(Stamp, AMemberOfAnotherTypeDeclaresNothing) {
  for (const char* line : {"", "bytes", "bytes=-7", "bytes=7.0", R"(bytes="7")", "bytes=(7)", "bytes=7, bytes=x",
                           "modality=video", R"(modality="text")", "modality=(text)", "domain=medical", "pack=12"}) {
    EXPECT_EQ(parsed(line), Stamp{}) << line;
  }
}

TEST(Stamp, AMalformedOneIsRefusedWhole) {
  for (const char* line : {"bytes=7,",       ",bytes=7",     "Bytes=7",     "bytes =7",      "bytes= 7",
                           "bytes=",         "bytes=7 a",    "bytes=7;",    "bytes=7;A",     "bytes=1000000000000000",
                           "a=1.",           "a=1.2345",     "a=-",         "a=?2",          "a=:!:",
                           "a=(1",           "a=(1,2)",      R"(a=(1"b"))", "pack=3f9a61c2", R"(domain="a)",
                           R"(domain="\n")", "domain=\"é\"", "domain='a'"}) {
    EXPECT_FALSE(parsed(line)) << line;
  }
}

TEST(Stamp, AnyRouteCanBeNamed) {
  EXPECT_EQ(domain_of("tax law"), "tax law");
  const std::string domain = domain_of("é\"5%\\");
  EXPECT_EQ(domain, "%c3%a9%225%25%5c");
  EXPECT_EQ(parsed(Stamp{.domain = domain}.text())->domain, domain);
}

TEST(Stamp, WhateverIsReadFromADamagedOneCanBeWrittenBack) {
  std::mt19937 random{1};
  constexpr std::string_view marks = "\"\\(),;=:?-. \t9a\xff";
  for (int round = 0; round < 20'000; ++round) {
    std::vector<char> line(usual.begin(), usual.end() - random() % 40);
    for (int i = round % 4; i > 0; --i) line[random() % line.size()] = marks[random() % marks.size()];
    const Stamp stamp = parsed({line.data(), line.size()}).value_or(Stamp{});
    ASSERT_EQ(parsed(stamp.text()), stamp) << round;
  }
}

class Envelopes : public testing::Test {
 protected:
  seal::SigningKey key = seal::SigningKey::generate();
  std::string pack = "any\nbytes";
  Manifest manifest{"3f9a61c2", seal::to_hex(seal::sha256(pack)), true, "r", "16.0", {{"médical", 4096}}};
  std::string sent = Envelope::head(manifest, key) + pack;
};

TEST_F(Envelopes, OpenWithTheirSignersKeyAlone) {
  const auto opened = Envelope::open(sent, key.public_key());
  ASSERT_TRUE(opened);
  EXPECT_EQ(opened->manifest, manifest);
  EXPECT_EQ(opened->pack, pack);
  EXPECT_TRUE(Envelope::open(sent, {}));
  EXPECT_FALSE(Envelope::open(sent, seal::SigningKey::generate().public_key()));
}

TEST_F(Envelopes, ShowAnyChangeOrCut) {
  for (std::size_t at = 0; at < sent.size(); ++at) {
    std::string changed = sent;
    changed[at] ^= 1;
    EXPECT_FALSE(Envelope::open(changed, {})) << at;
    EXPECT_FALSE(Envelope::open(sent.substr(0, at), {})) << at;
  }
}

TEST_F(Envelopes, CannotPutAFieldIntoARequest) {
  manifest.id = "a\r\nHost: b";
  EXPECT_FALSE(Envelope::open(Envelope::head(manifest, key) + pack, {}));
}

TEST_F(Envelopes, OfALaterFormatSayWhatIsNeeded) {
  EXPECT_EQ(Envelope::open("{\"format\":2}\n", {}).error(), "the pack has format 2, which needs a newer client");
}

}  // namespace
}  // namespace linegate::protocol
