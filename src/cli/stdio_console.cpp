#include "cli/stdio_console.hpp"

#include <unistd.h>

#include "engine/commands/syntax.hpp"
#include "engine/interrupts.hpp"
#include "support/fd.hpp"

namespace pkdb {

void StdioConsole::write(std::string_view text) {
  progress(std::nullopt);
  write_all(STDOUT_FILENO, text);
}

void StdioConsole::notice(std::string_view text) {
  progress(std::nullopt);
  write_all(STDERR_FILENO, std::string(text) + "\n");
}

void StdioConsole::progress(const std::optional<std::string>& text) {
  if (terminal_ == nullptr) {
    if (text) write_all(STDERR_FILENO, *text + "\n");
  } else if (text || shows_progress_) {
    terminal_->progress(text);
    shows_progress_ = text.has_value();
  }
}

std::optional<std::string> StdioConsole::read_line(const std::string& prompt) {
  if (terminal_ != nullptr) return terminal_->read_line(prompt, completer_);
  write(prompt);
  // A byte at a time: the next line may be the program's.
  std::string line;
  while (true) {
    wait_readable({STDIN_FILENO, interrupts::fd()}, std::nullopt);
    if (interrupts::take() != interrupts::Source::kNone) write("\n--KeyboardInterrupt--\n" + prompt);
    if (!wait_readable({STDIN_FILENO}, Clock::now())) continue;
    char byte = 0;
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0 && line.empty()) return std::nullopt;
    if (count <= 0 || byte == '\n') break;
    if (line.size() <= kLongestCommand) line += byte;
  }
  if (line.size() > kLongestCommand) {
    error("That line is longer than 1 MiB, and was not run");
    return "#";
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::string StdioConsole::highlight(const std::string& source_line) {
  return terminal_ != nullptr ? terminal_->highlight(source_line) : source_line;
}

}  // namespace pkdb
