// Keeps the terminal's Ctrl-C from a child process that the engine will stop, and lets any other SIGINT by.
// Python's own handlers are not told who sent a signal.
#include <csignal>

#include "python/reporter.hpp"

namespace pkdb::python {
namespace {

struct sigaction pythons_interrupt = {};

void sift_interrupt(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code != SI_KERNEL) pythons_interrupt.sa_handler(number);
}

}  // namespace

void ignore_terminal_interrupts(bool on) {
  struct sigaction action = {};
  if (sigaction(SIGINT, nullptr, &action) != 0) return;
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    if (!on && action.sa_sigaction == sift_interrupt) sigaction(SIGINT, &pythons_interrupt, nullptr);
  } else if (on && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
    pythons_interrupt = action;
    action.sa_sigaction = sift_interrupt;
    action.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &action, nullptr);
  }
}

}  // namespace pkdb::python
