#include "support/link.hpp"

#include <gtest/gtest.h>

#include "support/error.hpp"

namespace pkdb {
namespace {

TEST(Link, ReadsMessagesThatArriveOneByteAtATime) {
  auto [ours, theirs] = socket_pair();
  Link link(std::move(ours));
  std::vector<Json> messages;
  for (const char byte : std::string("{\"type\":\"a\",\"text\":\"x\\ny\"}\n{\"type\":\"b\"}\n")) {
    write_all(theirs.get(), {&byte, 1});
    if (auto message = link.poll()) messages.push_back(*message);
  }
  ASSERT_EQ(messages.size(), 2);
  EXPECT_EQ(messages[0]["text"], "x\ny");
  EXPECT_EQ(messages[1]["type"], "b");
}

TEST(Link, DeliversTheLastMessageOfAPeerThatHasGone) {
  auto [ours, theirs] = socket_pair();
  Link link(std::move(ours));
  Link(std::move(theirs)).send({{"type", "last"}});
  EXPECT_EQ(link.poll().value().at("type"), "last");
  EXPECT_FALSE(link.poll());
  EXPECT_FALSE(link.open());
}

TEST(Link, RefusesWhatIsNotAMessage) {
  for (const std::string& line : {std::string("{"), std::string("[1]"), std::string("{\"type\":3}"),
                                  std::string(kMaxJsonDepth + 2, '[')}) {
    auto [ours, theirs] = socket_pair();
    Link link(std::move(ours));
    write_all(theirs.get(), line + "\n");
    EXPECT_THROW(link.poll(), Error) << line;
  }
}

TEST(LineBuffer, RefusesALongLineBeforeItEnds) {
  LineBuffer lines(4);
  lines.feed("abcde");
  EXPECT_THROW(lines.next(), Error);
}

}  // namespace
}  // namespace pkdb
