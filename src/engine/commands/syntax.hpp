// Takes typed lines apart. Nothing here knows the state of a run.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace pkdb {

// A longer line is no one's typing.
inline constexpr size_t kLongestCommand = size_t{1} << 20;

bool is_name_letter(char letter);
// A line's leading name, and the rest as it stands.
std::pair<std::string, std::string> split_name(const std::string& line);
// Whether the line is Python although its first word may be a command, as `n = 5` and `run(3)` are.
bool is_python_statement(const std::string& line);

// Each alias is used once at most. Throws Error if the line grows past kLongestCommand.
std::string expand_aliases(std::string line, const std::map<std::string, std::string>& aliases);
// The first command, and what follows its `;;`.
std::pair<std::string, std::optional<std::string>> split_commands(const std::string& line);

// Splits "PLACE if CONDITION" or pdb's "PLACE, CONDITION".
std::pair<std::string, std::optional<std::string>> split_condition(const std::string& text);
// "5", "2 3", "2, 3" or "(2, 3)"; empty if the text is none of these.
std::vector<int64_t> parse_index(std::string text);

}  // namespace pkdb
