// Child processes. No shell is ever involved.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "support/fd.hpp"

namespace pkdb {

struct Spawn {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;  // NAME=VALUE, on top of ours
  std::vector<int> inherit;              // kept open under the same numbers
  int input = -1;                        // -1: ours
  int output = -1;
  int errors = -1;
  std::vector<int> blocked;   // signals
  bool own_session = false;   // out of reach of the terminal's Ctrl-C
  bool dies_with_us = false;  // gets the next signal when this process ends
  int death_signal = SIGKILL;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  // if killed by one

  int for_shell() const { return signal != 0 ? 128 + signal : code; }
};

// A child that is killed and reaped when its owner lets go of it.
class Process {
 public:
  Process() = default;
  // Throws Error if the program cannot be started.
  explicit Process(const Spawn& spawn);
  Process(Process&& other) noexcept { *this = std::move(other); }
  Process& operator=(Process&& other) noexcept;
  ~Process() { end(); }

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  // None while it is still running at the deadline.
  std::optional<ExitStatus> wait(const Deadline& deadline);
  void end();

 private:
  pid_t pid_ = 0;
  std::optional<ExitStatus> status_;
};

// The executable that `name` means, searched on PATH unless it has a slash.
std::optional<std::string> find_program(const std::string& name);

// A field of /proc/PID/status, such as "TracerPid"; none if there is no such process.
std::optional<std::string> process_status(pid_t pid, const std::string& field);

// Whether it has a handler for the signal.
bool process_catches(pid_t pid, int number);

// Whether it exists and is not a zombie.
bool process_alive(pid_t pid);

// Whether it has died, or has been killed and is on its way. Its other threads can hold its files open, and
// its tracer can keep its parent from hearing of it, for a while yet.
bool process_dying(pid_t pid);

// "SIGSEGV".
std::string signal_name(int number);

}  // namespace pkdb
