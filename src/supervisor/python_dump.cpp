#include "supervisor/python_dump.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "support/process.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

std::string find_dump_file(pid_t program) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", program), error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code closed;
    if (std::filesystem::read_symlink(*entry, closed).string().starts_with("/memfd:pkdb-python-stack"))
      return entry->path();
  }
  return "";
}

// faulthandler writes what is not ASCII as \xe9, \u03b1 or \U0001f600.
std::string without_escapes(std::string_view text) {
  std::u32string letters;
  while (!text.empty()) {
    const size_t digits = text.starts_with("\\x")   ? 2
                          : text.starts_with("\\u") ? 4
                          : text.starts_with("\\U") ? 8
                                                    : 0;
    const auto code = digits != 0 ? parse_integer("0x" + std::string(text.substr(2, digits))) : std::nullopt;
    const bool is_letter = code && *code <= 0x10ffff && (*code < 0xd800 || *code > 0xdfff);
    letters += is_letter ? static_cast<char32_t>(*code) : static_cast<char32_t>(text[0] & 0x7f);
    text.remove_prefix(is_letter ? std::min(text.size(), 2 + digits) : 1);
  }
  return std::filesystem::path(letters).string();
}

// Uncaught, the signal would end the program.
bool ask_for_dump(pid_t program, int signal) {
  return process_catches(program, signal) && syscall(SYS_tgkill, program, program, signal) == 0;
}

// The frames in faulthandler's lines, such as `  File "/home/me/train.py", line 7 in step`.
std::vector<launches::HostFrame> dumped_frames(const std::string& dump) {
  std::error_code ignored;
  const std::string own = std::filesystem::canonical("/proc/self/exe", ignored).parent_path().string() + "/";
  const std::string_view opening = "  File \"";
  const std::string_view middle = "\", line ";
  std::vector<launches::HostFrame> frames;
  for (const std::string& line : split(dump, '\n')) {
    const size_t end = line.rfind(middle);
    if (!line.starts_with(opening) || end == std::string::npos || end < opening.size()) continue;
    const std::string name = without_escapes(line.substr(opening.size(), end - opening.size()));
    const std::string file = std::filesystem::weakly_canonical(name, ignored);
    const std::vector<std::string> words = split_words(line.substr(end + middle.size()));
    if (name.starts_with('<') || file.starts_with(own) || words.size() < 3) continue;
    frames.push_back(
        {file, static_cast<int>(parse_integer(words[0]).value_or(0)), without_escapes(words[2])});
  }
  return frames;
}

}  // namespace

std::vector<launches::HostFrame> dump_python_stack(pid_t program) {
  const std::string file = find_dump_file(program);
  const size_t old = read_file(file).value_or("").size();
  if (file.empty() || !ask_for_dump(program, SIGRTMAX - 3)) return {};
  // Nothing marks its end, but it is written in one go.
  std::string dump;
  for (const Deadline deadline = after(500ms); !passed(deadline);) {
    wait_readable({}, after(20ms));
    const std::string before = std::exchange(dump, read_file(file).value_or(""));
    if (dump.size() > old && dump == before) break;
  }
  return dumped_frames(dump.substr(std::min(old, dump.size())));
}

std::vector<launches::HostFrame> dump_python_stack(pid_t program, const Fd& pipe) {
  constexpr size_t kLongestLine = 1 << 16;
  for (LineBuffer late(kLongestLine); wait_readable({pipe.get()}, Clock::now()) && late.fill(pipe.get());) {
  }
  if (!ask_for_dump(program, SIGRTMAX - 2)) return {};
  std::string dump;
  LineBuffer lines(kLongestLine);
  for (const Deadline deadline = after(2s); !passed(deadline);) {
    if (wait_readable({pipe.get()}, deadline) && !lines.fill(pipe.get())) break;
    while (const std::optional<std::string> line = lines.next()) {
      // The agent's command line is the outermost frame, and a long stack is cut.
      if (*line == "  File \"<string>\", line 1 in <module>" || *line == "  ...") return dumped_frames(dump);
      dump += *line + "\n";
    }
  }
  return dumped_frames(dump);
}

}  // namespace pkdb
