#include "supervisor/python_dump.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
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

}  // namespace

bool catches_signal(pid_t program, int number) {
  const std::string mask = process_status(program, "SigCgt").value_or("");
  uint64_t caught = 0;
  std::from_chars(mask.data(), mask.data() + mask.size(), caught, 16);
  return (caught >> (number - 1) & 1) != 0;
}

Json dumped_frames(const std::string& dump) {
  std::error_code ignored;
  const std::string own = std::filesystem::canonical("/proc/self/exe", ignored).parent_path().string() + "/";
  const std::string_view opening = "  File \"";
  const std::string_view middle = "\", line ";
  Json frames = Json::array();
  for (const std::string& line : split(dump, '\n')) {
    const size_t end = line.rfind(middle);
    if (!line.starts_with(opening) || end == std::string::npos || end < opening.size()) continue;
    const std::string name = without_escapes(line.substr(opening.size(), end - opening.size()));
    const std::string file = std::filesystem::weakly_canonical(name, ignored);
    const std::vector<std::string> words = split_words(line.substr(end + middle.size()));
    if (name.starts_with('<') || file.starts_with(own) || words.size() < 3) continue;
    frames.push_back({{"file", file},
                      {"line", parse_integer(words[0]).value_or(0)},
                      {"function", without_escapes(words[2])}});
  }
  return frames;
}

Json dump_python_stack(pid_t program) {
  const int signal = SIGRTMAX - 3;
  const std::string file = find_dump_file(program);
  if (file.empty() || !catches_signal(program, signal)) return Json::array();
  const size_t old = read_file(file).value_or("").size();
  syscall(SYS_tgkill, program, program, signal);
  // Nothing marks its end, but it is written in one go.
  std::string dump;
  for (const Deadline deadline = after(500ms); !passed(deadline);) {
    wait_readable({}, after(20ms));
    const std::string before = std::exchange(dump, read_file(file).value_or(""));
    if (dump.size() > old && dump == before) break;
  }
  return dumped_frames(dump.substr(std::min(old, dump.size())));
}

}  // namespace pkdb
