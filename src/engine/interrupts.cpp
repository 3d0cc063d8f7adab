#include "engine/interrupts.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/error.hpp"

namespace pkdb::interrupts {
namespace {

std::array<int, 2> wake_pipe{-1, -1};
uint64_t taken_count = 0;
Source last_taken = Source::kNone;

void make_pending(Source source) {
  const auto byte = static_cast<char>(source);
  [[maybe_unused]] const ssize_t written = write(wake_pipe[1], &byte, 1);
}

void on_interrupt(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  make_pending(info->si_code == SI_KERNEL ? Source::kTerminal : Source::kProcess);
  errno = saved;
}

}  // namespace

void install() {
  if (wake_pipe[0] < 0 && pipe2(wake_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0) fail_errno("pipe");
  struct sigaction action {};
  action.sa_sigaction = on_interrupt;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGINT, &action, nullptr);
}

int fd() {
  return wake_pipe[0];
}

Source take() {
  Source last = Source::kNone;
  for (char source = 0; wake_pipe[0] >= 0 && read(wake_pipe[0], &source, 1) == 1; ++taken_count)
    last = last_taken = static_cast<Source>(source);
  return last;
}

void put_back() {
  make_pending(last_taken);
}

uint64_t taken() {
  return taken_count;
}

}  // namespace pkdb::interrupts
