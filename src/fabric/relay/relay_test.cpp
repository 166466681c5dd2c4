#include <gtest/gtest.h>

#include <string>

#include "fabric/relay/stream.hpp"
#include "fabric/relay/target.hpp"

namespace linegate::relay {
namespace {

using dialect::Endpoint;
using dialect::Usage;

struct Filtered {
  std::string output;
  Usage usage;
  bool closed = false;
};

Filtered filter_in_pieces(std::initializer_list<std::string_view> pieces, bool hides_usage) {
  dialect::ReplyReader reader{Endpoint::chat};
  StreamFilter filter{reader, hides_usage};
  Filtered result;
  Buffer pending;
  for (const auto& piece : pieces) {
    pending.append(piece);
    const auto step = filter.filter({pending.data(), pending.size()}, &piece + 1 == pieces.end());
    result.output += pending.view().substr(0, step.kept);
    pending.erase(0, step.used);
  }
  result.usage = reader.usage(0);
  result.closed = filter.closed();
  return result;
}

TEST(Stream, GivesTheSameOutputAndUsageWhereverItIsCut) {
  for (const std::string end : {"\n\n", "\r\n\r\n"}) {
    const std::string text = fmt::format(
        R"(: ping{0}data: {{"choices":[{{"delta":{{"content":"é"}},"finish_reason":"stop"}}],"usage":null}}{0})", end);
    const std::string usage = R"(data: {"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":4}})" + end;
    const std::string done = "data: [DONE]" + end;
    const std::string wire = fmt::format("{}{}{}", text, usage, done);
    const std::string_view all = wire;
    for (std::size_t a = 0; a <= all.size(); ++a) {
      for (std::size_t b = a; b <= all.size(); b += 7) {
        const bool hides = b % 2 == 0;
        const auto got = filter_in_pieces({all.substr(0, a), all.substr(a, b - a), all.substr(b)}, hides);
        ASSERT_EQ(got.output, hides ? text + done : wire) << a << " " << b;
        ASSERT_EQ(got.usage, (Usage{3, 0, 0, 4, false}));
        ASSERT_TRUE(got.closed);
      }
    }
  }
}

TEST(Stream, HalfAnEventNeverGoesOut) {
  const auto got = filter_in_pieces({"data: {\"choices\":[{}]}\n\ndata: {\"cho"}, false);
  EXPECT_EQ(got.output, "data: {\"choices\":[{}]}\n\n");
  EXPECT_FALSE(got.closed);
  EXPECT_TRUE(filter_in_pieces({"data: [DONE]\n"}, false).closed);
}

TEST(Mask, HidesEveryCopyOfAKey) {
  std::string text = "sk-1 and sk-1";
  mask(text, "sk-1");
  EXPECT_EQ(text, "**** and ****");
}

}  // namespace
}  // namespace linegate::relay
