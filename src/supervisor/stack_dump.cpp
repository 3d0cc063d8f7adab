#include "supervisor/stack_dump.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "supervisor/python_dump.hpp"

namespace pkdb {
namespace {

constexpr size_t kLongestDumpLine = 1 << 16;

}  // namespace

Json dump_python_stack(pid_t pid, const Fd& pipe) {
  const int number = SIGRTMAX - 2;  // as in agent/observer.py
  for (LineBuffer late(kLongestDumpLine);
       wait_readable({pipe.get()}, Clock::now()) && late.fill(pipe.get());) {
  }
  if (!catches_signal(pid, number) || syscall(SYS_tgkill, pid, pid, number) != 0) return Json::array();
  std::string dump;
  LineBuffer lines(kLongestDumpLine);
  for (const Deadline deadline = after(std::chrono::seconds(2)); !passed(deadline);) {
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
