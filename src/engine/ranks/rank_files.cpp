#include "engine/ranks/rank_files.hpp"

#include <fmt/format.h>

#include "engine/commands/commands.hpp"
#include "support/text.hpp"

namespace pkdb {

std::string with_file_of_rank(const std::string& line, uint64_t rank) {
  const auto [name, argument] = split_first_word(line);
  const std::string suffix = name == "save" ? ".npy" : name == "show" ? ".png" : "";
  if (suffix.empty() || is_python_statement(line) || split_words(argument).size() < 2) return line;
  const size_t end = line.find_last_not_of(" \t\"'") + 1;
  if (!std::string_view(line).substr(0, end).ends_with(suffix)) return line;
  return std::string(line).insert(end - suffix.size(), fmt::format(".rank{}", rank));
}

}  // namespace pkdb
