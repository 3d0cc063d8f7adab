// Tells a wait for the GPU from any other long call, where cuda-gdb cannot be asked.
#include <execinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>

#include "python/reporter.hpp"
#include "support/agent_signals.hpp"

namespace pkdb::python {
namespace {

uintptr_t driver_code_first = 0;
uintptr_t driver_code_end = 0;

bool stack_holds_driver() {
  std::array<void*, 32> frames{};
  return std::any_of(frames.begin(), frames.begin() + ::backtrace(frames.data(), frames.size()),
                     [](void* code) {
                       const auto address = reinterpret_cast<uintptr_t>(code);
                       return driver_code_first <= address && address < driver_code_end;
                     });
}

void say_if_in_driver(int /*signal*/) {
  const int saved = errno;
  const std::string_view start = stack_holds_driver() ? R"({"type":"in_driver","answer":true,"thread":)"
                                                      : R"({"type":"in_driver","answer":false,"thread":)";
  std::array<char, 96> line{};
  char* end =
      std::to_chars(line.data() + start.copy(line.data(), start.size()), line.end() - 2, gettid()).ptr;
  *end++ = '}';
  *end++ = '\n';
  report_to_supervisor({line.data(), static_cast<size_t>(end - line.data())});
  errno = saved;
}

}  // namespace

void answer_if_in_driver(uintptr_t first, uintptr_t end) {
  driver_code_first = first;
  driver_code_end = end;
  stack_holds_driver();  // The first backtrace loads a library, which a signal handler must not.
  std::signal(agent_signals::ask_if_in_driver(), say_if_in_driver);
}

}  // namespace pkdb::python
