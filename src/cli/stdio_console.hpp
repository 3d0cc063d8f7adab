// The prompt on standard input and output.
#pragma once

#include <functional>
#include <vector>

#include "engine/console.hpp"

namespace pkdb {

using Completer = std::function<std::vector<std::string>(const std::string& line)>;

// Line editing, colour and progress, where there is a terminal. Python provides it.
class Terminal {
 public:
  virtual ~Terminal() = default;
  virtual std::optional<std::string> read_line(const std::string& prompt, const Completer& complete) = 0;
  virtual std::string highlight(const std::string& source_line) = 0;
  virtual void progress(const std::optional<std::string>& text) = 0;
};

class StdioConsole : public Console {
 public:
  // Plain text if `terminal` is null.
  explicit StdioConsole(Terminal* terminal) : terminal_(terminal) {}

  void complete_with(Completer completer) { completer_ = std::move(completer); }

  void write(std::string_view text) override;
  void notice(std::string_view text) override;
  void progress(const std::optional<std::string>& text) override;
  std::optional<std::string> read_line(const std::string& prompt) override;
  std::string highlight(const std::string& source_line) override;

 private:
  Terminal* terminal_;
  Completer completer_;
  bool shows_progress_ = false;
};

}  // namespace pkdb
