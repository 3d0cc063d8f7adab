#include "support/json.hpp"

#include <gtest/gtest.h>

#include <random>

#include "support/error.hpp"

namespace pkdb {
namespace {

TEST(JsonText, LongStringsAreReadAndWrittenAsTheLibraryDoes) {
  const std::vector<std::string> odd = {"",   "\n", "\"",   "\\",   "\\\\", "\\n",
                                        "\t", "é",  "\xff", "\x7f", "\":",  "\x1f"};
  std::mt19937 random(1);
  const auto text = [&] {
    std::string made;
    for (size_t part = random() % 4; part > 0; --part)
      made += std::string(random() % 2 == 0 ? random() % 1500 : 0, '7') + odd[random() % odd.size()];
    return made;
  };
  for (int round = 0; round < 500; ++round) {
    Json value = {{"list", {text(), 1, Json::array(), text()}}, {"z", text()}};
    value[text()] = {{"inner", text()}};
    const std::string expected = value.dump(-1, ' ', false, Json::error_handler_t::replace);
    ASSERT_EQ(dump_json(value), expected);
    ASSERT_EQ(parse_json(expected), Json::parse(expected));
  }
}

TEST(JsonText, DamageBesideALongStringIsRefused) {
  const std::string digits(2000, '7');
  for (const char* end : {"", "\\\"]", "\n\"]", "\\x\"]", "\xff\"]", "\" \"a\"]", "\":1]"})
    EXPECT_THROW(parse_json("[\"" + digits + end), Error) << end;
}

}  // namespace
}  // namespace pkdb
