#include "engine/commands/syntax.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

void fill_in(std::string& text, const std::string& parameter, const std::string& argument) {
  for (size_t at = text.find(parameter); at != std::string::npos;
       at = text.find(parameter, at + argument.size())) {
    text.replace(at, parameter.size(), argument);
    if (text.size() > kLongestCommand)
      fail("The aliases make that line longer than 1 MiB, so it was not run");
  }
}

}  // namespace

bool is_name_letter(char letter) {
  const auto code = static_cast<unsigned char>(letter);
  return std::isalnum(code) != 0 || letter == '_' || code >= 0x80;
}

std::pair<std::string, std::string> split_name(const std::string& line) {
  if (line.starts_with('?')) return {"help", " " + line.substr(1)};
  const auto end = std::find_if_not(line.begin(), line.end(), is_name_letter);
  return {{line.begin(), end}, {end, line.end()}};
}

bool is_python_statement(const std::string& line) {
  const auto [name, rest] = split_name(line);
  if (rest.starts_with('(') || rest.starts_with(',')) return true;
  if (rest.starts_with('[') && name != "p" && name != "pp") return true;
  if (rest.size() > 1 && rest[0] == '.' && is_name_letter(rest[1])) return true;
  // `=`, `==`, or an augmented assignment. No command's argument starts so.
  const std::string_view after = trim(rest);
  const size_t equals = after.find_first_not_of("+-*/%&|^<>@");
  return equals < after.size() && after[equals] == '=';
}

std::string expand_aliases(std::string line, const std::map<std::string, std::string>& aliases) {
  for (std::set<std::string> used;;) {
    const std::vector<std::string> words = split_words(line);
    const auto alias = words.empty() ? aliases.end() : aliases.find(words[0]);
    if (alias == aliases.end() || !used.insert(words[0]).second || is_python_statement(line)) return line;
    line = alias->second;
    for (size_t i = 1; i < words.size(); ++i) fill_in(line, fmt::format("%{}", i), words[i]);
    fill_in(line, "%*", fmt::format("{}", fmt::join(words.begin() + 1, words.end(), " ")));
  }
}

std::pair<std::string, std::optional<std::string>> split_commands(const std::string& line) {
  const size_t separator = line.find(";;");
  if (separator == std::string::npos || split_first_word(line).first == "alias") return {line, std::nullopt};
  return {std::string(trim(line.substr(0, separator))), std::string(trim(line.substr(separator + 2)))};
}

std::pair<std::string, std::optional<std::string>> split_condition(const std::string& text) {
  size_t at = text.find(',');
  size_t length = 1;
  for (const char* const keyword : {" if ", " if(", "\tif "}) {
    if (const size_t found = (text + " ").find(keyword); found < at) {
      at = found;
      length = 3;
    }
  }
  if (at == std::string::npos) return {text, std::nullopt};
  return {std::string(trim(text.substr(0, at))), std::string(trim(text.substr(at + length)))};
}

std::vector<int64_t> parse_index(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '(' || c == ')' || c == ','; }, ' ');
  std::vector<int64_t> index;
  for (const std::string& word : split_words(text)) {
    const std::optional<int64_t> number = parse_integer(word);
    if (!number) return {};
    index.push_back(*number);
  }
  return index;
}

}  // namespace pkdb
