// What glibc has gained since 2.28, which RHEL 8 and manylinux have. Where it is that old, the build puts
// this before every file.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#if !__GLIBC_PREREQ(2, 30)
inline pid_t gettid() {
  return static_cast<pid_t>(syscall(SYS_gettid));
}
#endif

inline const char* sigabbrev_np(int number) {
  // As x86-64, Arm and Power number them.
  constexpr std::array kNames = {"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                                 "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                                 "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                                 "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  return number >= 1 && number <= static_cast<int>(kNames.size()) ? kNames[number - 1] : nullptr;
}
