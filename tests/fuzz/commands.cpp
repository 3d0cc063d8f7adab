// The readers of what the user types: lines at the prompt, their arguments, and the command line.
#include <cstdint>

#include "cli/options.hpp"
#include "engine/commands/syntax.hpp"
#include "engine/ranks/answers.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace {

using namespace pkdb;

void read_argument(const std::string& name, const std::string& argument) {
  const auto [word, rest] = split_first_word(argument);
  if (name == "break") {
    parse_integer(split_condition(argument).first);
  } else if (name == "iteration") {
    if (parse_index(argument).empty()) fail("not an iteration");
  } else if (name == "rank") {
    number_ranges(parse_ranks(word, {0, 1, 2, 3, 5}));
  } else if (name == "set") {
    Settings settings;
    const Setting& setting = find_setting(word);
    setting.assign(settings, rest);
    setting.show(settings);
  } else if (name == "pkdb") {
    parse_options(split_quoted(argument));
  }
}

}  // namespace

bool fuzz_commands(const uint8_t* data, size_t size) {
  std::map<std::string, std::string> aliases;
  try {
    for (const std::string& typed : split({reinterpret_cast<const char*>(data), size}, '\n')) {
      const std::string line = split_commands(expand_aliases(typed, aliases)).first;
      if (is_python_statement(line)) continue;
      const auto [name, argument] = split_name(line);
      if (name == "alias") aliases.insert(split_first_word(trim(argument)));
      read_argument(name, std::string(trim(argument)));
    }
  } catch (const Error&) {
    return false;
  }
  return true;
}
