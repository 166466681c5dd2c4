#include "common/seal/seal.hpp"

#include <gtest/gtest.h>

namespace linegate::seal {
namespace {

TEST(Seal, HashesAsTheStandardSaysAndReadsItsOwnHex) {
  const std::string abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(to_hex(sha256("abc")), abc);
  EXPECT_EQ(digest_from_hex("BA" + abc.substr(2)), sha256("abc"));
  for (const auto& bad : {abc.substr(1), abc + "0", "g" + abc.substr(1), "-" + abc.substr(1)}) {
    EXPECT_FALSE(digest_from_hex(bad)) << bad;
  }
}

TEST(Seal, ALinkIsTheHashOfThePreviousLinkAndTheEntry) {
  const Digest previous = sha256("start");
  const std::string entry = "entry";
  EXPECT_EQ(link(previous, std::as_bytes(std::span{entry})),
            sha256(std::string(previous.begin(), previous.end()) + entry));
}

TEST(Seal, KeysAreLongAndDiffer) {
  EXPECT_EQ(random_key().size(), 48U);
  EXPECT_NE(random_key(), random_key());
}

}  // namespace
}  // namespace linegate::seal
