#include "node/ingest/book.hpp"

#include <gtest/gtest.h>

namespace linegate::ingest {
namespace {

struct BookTest : testing::Test {
  struct Sent {
    std::uint32_t gate;
    std::string type;
    std::string body;
  };

  static flow::Ticket ticket(std::uint64_t number, std::uint32_t gate = 0) {
    return {.id = {7, number}, .gate = gate, .expires = 10s, .payer = {.tenant = "acme"}};
  }
  /// What a poll is answered with: the ids of the ends, and the roll.
  std::pair<std::vector<flow::Id>, flow::Roll> poll(std::uint32_t gate, Duration now) {
    sent.clear();
    book.poll(gate, now, 1000);
    std::vector<flow::Id> ends;
    for (const Sent& one : std::span{sent}.first(sent.size() - 1))
      ends.push_back(flow::decode<flow::End>(one.body)->id);
    return {ends, flow::decode<flow::Roll>(sent.back().body).value()};
  }

  std::vector<Sent> sent;
  int wakes = 0;
  std::function<void()> wake = [this] { ++wakes; };
  Book book{[this](std::uint32_t gate, std::string_view type, std::string_view body) {
    sent.push_back({gate, std::string{type}, std::string{body}});
    return true;
  }};
};

TEST_F(BookTest, ATicketIsGoodOnceAndUntilItExpires) {
  ASSERT_TRUE(book.begin(ticket(1), 10s, wake));
  EXPECT_EQ(book.begin(ticket(1), 10s, wake).error(), Book::Refusal::used);
  EXPECT_EQ(book.begin(ticket(2), 10s + 1ns, wake).error(), Book::Refusal::expired);

  book.end({ticket(1).id}, wake);
  book.settled(0, ticket(1).id);
  poll(0, 10s);
  EXPECT_EQ(book.begin(ticket(1), 10s, wake).error(), Book::Refusal::used);
}

TEST_F(BookTest, ATicketThatAGateWasToldHasExpiredIsRefusedByALoopWhoseClockLags) {
  poll(0, 11s);
  EXPECT_EQ(book.begin(ticket(1), 9s, wake).error(), Book::Refusal::expired);
}

TEST_F(BookTest, AFlowIsListedWhileItRunsAndReportedUntilItsOwnGateSettlesIt) {
  ASSERT_TRUE(book.begin(ticket(1), 0s, wake));
  ASSERT_TRUE(book.begin(ticket(2, 1), 0s, wake));
  book.settled(0, ticket(1).id);
  const auto running = poll(0, 1s).second.live;
  ASSERT_EQ(running.size(), 1);
  EXPECT_EQ(running[0].id, ticket(1).id);
  EXPECT_EQ(running[0].payer.tenant, "acme");

  book.end({ticket(1).id}, wake);
  book.settled(1, ticket(1).id);
  const auto [ends, roll] = poll(0, 1h);
  EXPECT_EQ(ends, std::vector{ticket(1).id});
  EXPECT_TRUE(roll.live.empty());
  EXPECT_EQ(wakes, 0);

  book.settled(0, ticket(1).id);
  EXPECT_EQ(wakes, 1);
  EXPECT_TRUE(poll(0, 1h).first.empty());
  EXPECT_EQ(book.open(), 1);
}

TEST_F(BookTest, RevokingVoidsAnUnusedTicketAndWakesAFlowThatRuns) {
  book.revoke(0, ticket(1).id, 0s);
  ASSERT_EQ(sent.size(), 1);
  EXPECT_FALSE(flow::decode<flow::End>(sent[0].body)->tally);
  EXPECT_EQ(book.begin(ticket(1), 1s, wake).error(), Book::Refusal::used);

  ASSERT_TRUE(book.begin(ticket(2), 0s, wake));
  book.revoke(0, ticket(2).id, 0s);
  EXPECT_EQ(wakes, 1);
  EXPECT_EQ(sent.size(), 1);
}

}  // namespace
}  // namespace linegate::ingest
