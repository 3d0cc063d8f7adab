// What the engine needs from a front end.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pkdb {

class Console {
 public:
  virtual ~Console() = default;

  // Text with its own newlines.
  virtual void write(std::string_view text) = 0;
  // A remark that is not part of a command's answer, as one line.
  virtual void notice(std::string_view text) = 0;
  // Slow work has begun; none: it has ended.
  virtual void progress(const std::optional<std::string>& text) = 0;
  // None at the end of input.
  virtual std::optional<std::string> read_line(const std::string& prompt) = 0;
  virtual std::string highlight(const std::string& source_line) { return source_line; }

  void line(std::string_view text) { write(std::string(text) + "\n"); }
  void error(std::string_view text) { line("*** " + std::string(text)); }
};

}  // namespace pkdb
