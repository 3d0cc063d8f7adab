// The statements and functions of a Python file. A core dump or an attached process comes with no Python
// to ask, and only indentation, brackets and strings matter here, so this reads the file itself. It accepts
// any text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pkdb::debuginfo {

struct PythonStatement {
  uint32_t first = 0;
  uint32_t last = 0;
  size_t indent = 0;
  std::string text;  // on one line, with no comments and with every string emptied
};

struct PythonFunction {
  std::string name;
  uint32_t first = 0;  // its first decorator, if it has one
  uint32_t body = 0;   // the line after its header
  uint32_t last = 0;
  std::vector<std::string> parameters;
};

class PythonSource {
 public:
  explicit PythonSource(std::string_view text);

  // Null if there is none. Of nested functions, the innermost.
  const PythonStatement* statement_at(uint32_t line) const;
  const PythonFunction* function_at(uint32_t line) const;
  std::vector<const PythonStatement*> body_of(const PythonFunction& function) const;

 private:
  std::vector<PythonStatement> statements_;
  std::vector<PythonFunction> functions_;
};

bool is_name_character(char next);
// Where `name` stands in `text` as a whole name, from `start` on; npos if it does not.
size_t find_name(std::string_view text, std::string_view name, size_t start = 0);
// The comma-separated items inside the bracket that `text` starts with.
std::vector<std::string> bracketed_items(std::string_view text);

}  // namespace pkdb::debuginfo
