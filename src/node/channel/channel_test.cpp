#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "common/base/descriptor.hpp"
#include "common/seal/mac.hpp"
#include "node/channel/link.hpp"
#include "node/channel/terms.hpp"

namespace linegate::node {
namespace {

/// A node and a gate, with a wire between them that may change what the node sends.
struct Channel : testing::Test {
  struct End {
    Link link;
    std::vector<std::string> heard;
    std::string ending;
  };

  loop::Detached run(End& end, Link::End role, int descriptor, std::function<void()> on_open) {
    {
      loop::Waiter waiter{loop};
      loop::Socket socket{loop, descriptor, nullptr};
      socket.attach(&waiter);
      const auto on_message = [&](std::string_view type, std::string_view body) {
        type == "end" ? waiter.cancel(loop::Io::stopped) : void(end.heard.emplace_back(body));
      };
      end.ending = co_await end.link.run(socket, waiter, role, "key", std::move(on_open), on_message);
    }
    if (&end == &gate) loop.stop();
  }

  static void carry(int from, int to, const std::function<void(std::string&)>& change) {
    std::string bytes(1 << 16, '\0');
    for (ssize_t size = 0; (size = read(from, bytes.data(), bytes.size())) > 0;) {
      std::string piece = bytes.substr(0, size);
      if (change) change(piece);
      send(to, piece.data(), piece.size(), MSG_NOSIGNAL);
    }
    shutdown(to, SHUT_WR);
  }

  void talk(const std::function<void()>& on_open, const std::function<void(std::string&)>& change = {}) {
    std::array<int, 2> near{};
    std::array<int, 2> far{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, near.data());
    socketpair(AF_UNIX, SOCK_STREAM, 0, far.data());
    const Descriptor from_node{near[1]};
    const Descriptor from_gate{far[1]};
    const std::jthread up{carry, near[1], far[1], change};
    const std::jthread down{carry, far[1], near[1], nullptr};
    run(node, Link::End::node, near[0], on_open);
    run(gate, Link::End::gate, far[0], [] {});
    loop.run();
    loop::Timer again{loop, [&] { loop.stop(); }};
    while (node.ending.empty()) {
      again.set(loop.now() + 1ms);
      loop.run();
    }
  }

  loop::Loop loop;
  End node;
  End gate;
};

TEST_F(Channel, MessagesOfAnySizeArriveInOrderAndNoneIsTakenWithoutAConnection) {
  const std::vector<std::string> said{"", std::string{"a\0b", 3}, std::string(3 << 20, 'x'), "last"};
  EXPECT_FALSE(node.link.send("note", "early"));
  talk([&] {
    for (const auto& body : said) EXPECT_TRUE(node.link.send("note", body));
    node.link.send("end", "");
  });
  EXPECT_EQ(gate.heard, said);
  EXPECT_FALSE(node.link.send("note", "late"));
}

TEST_F(Channel, AChangedFrameIsNotHeard) {
  talk([&] { node.link.send("note", "charge 1"); },
       [](std::string& piece) {
         if (const auto at = piece.find("charge 1"); at != std::string::npos) piece[at + 7] = '9';
       });
  EXPECT_TRUE(gate.heard.empty());
  EXPECT_EQ(gate.ending, "a frame was changed on its way");
}

TEST_F(Channel, ARepeatedFrameIsHeardOnce) {
  constexpr std::size_t before_body = 4 + 1 + 4 + 4;
  talk([&] { node.link.send("note", "charge 1"); },
       [](std::string& piece) {
         if (const auto at = piece.find("charge 1"); at != std::string::npos) piece += piece.substr(at - before_body);
       });
  EXPECT_EQ(gate.heard.size(), 1U);
  EXPECT_EQ(gate.ending, "a frame was changed on its way");
}

TEST(Mac, GivesTheSecondVectorOfRfc4231) {
  EXPECT_EQ(seal::to_hex(seal::hmac("Jefe", {"what do ya want ", "for nothing?"})),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Terms, ReadWhatTheyWriteAndNothingThatCouldLeaveAString) {
  const Terms terms{UINT64_MAX, 2, 3, 4, 5, 6, 7, "law", "abc"};
  EXPECT_EQ(Terms::read(terms.text()), terms);
  EXPECT_EQ(Terms::read(terms.text() + ",later"), terms);
  for (const auto* text : {"", "1,2,3", "1,2,3,4,5,6,-7,,", R"(1,2,3,4,5,6,7,,a"b)"}) EXPECT_FALSE(Terms::read(text));
}

}  // namespace
}  // namespace linegate::node
