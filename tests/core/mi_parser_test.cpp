#include "transport/mi_parser.hpp"

#include <gtest/gtest.h>

namespace pkdb {
namespace {

TEST(MiParser, ReadsTuplesListsAndNamedItems) {
  const MiRecord record =
      parse_mi_line(R"(12^done,stack=[frame={level="0",args=[]},frame={level="1"}],n="2")");
  EXPECT_EQ(record.kind, MiRecord::Kind::kResult);
  EXPECT_EQ(record.token, 12);
  EXPECT_EQ(record.name, "done");
  EXPECT_EQ(record.fields, parse_json(R"({"stack":[{"level":"0","args":[]},{"level":"1"}],"n":"2"})"));
  EXPECT_FALSE(record.malformed);
}

TEST(MiParser, UndoesEscapes) {
  EXPECT_EQ(parse_mi_line(R"(~"a\tb\"\\\303\251\n")").text, "a\tb\"\\é\n");
}

TEST(MiParser, KeepsTheTokenOfADamagedResult) {
  const MiRecord record = parse_mi_line(R"(7^done,good="1",bad={x=)");
  EXPECT_TRUE(record.malformed);
  EXPECT_EQ(record.token, 7);
  EXPECT_EQ(record.fields.value("good", ""), "1");
}

TEST(MiParser, RefusesDeepNesting) {
  EXPECT_TRUE(parse_mi_line("^done,x=" + std::string(100'000, '[')).malformed);
}

TEST(MiParser, PassesOverStrayText) {
  for (const char* const line : {"", "(gdb) ", "123", "Reading symbols"}) {
    EXPECT_EQ(parse_mi_line(line).kind, MiRecord::Kind::kOther) << line;
  }
}

TEST(MiParser, QuotedTextStaysOneArgument) {
  const std::string text = "a \"b\" \\ \n-gdb-exit\r\x01";
  EXPECT_EQ(mi_quote(text).find('\n'), std::string::npos);
  EXPECT_EQ(parse_mi_line("~" + mi_quote(text)).text, text);
}

}  // namespace
}  // namespace pkdb
