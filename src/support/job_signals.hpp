// The signals that schedulers and shells send to a job, such as SIGTERM and SIGUSR1, caught to be passed on.
//
// The program shares its parent's process group. So it has had a signal that was sent to the group, or to
// every process as Slurm does, and has not had one that was sent to the parent alone. Nothing in a signal
// says which it was. A witness tells: an idle process in the same group, which only the first kind can reach.
#pragma once

#include <array>
#include <csignal>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace pkdb {

inline constexpr std::array kJobSignals = {SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

struct JobSignal {
  int number = 0;
  bool reached_group = false;

  bool asks_to_end() const { return number == SIGTERM || number == SIGHUP || number == SIGQUIT; }
};

// They are caught while one of these lives, except those that were ignored. A process has one at most.
class JobSignals {
 public:
  // `supervisor` is the path of pkdb-supervisor, which plays the witness.
  explicit JobSignals(const std::string& supervisor);
  JobSignals(const JobSignals&) = delete;
  JobSignals& operator=(const JobSignals&) = delete;
  ~JobSignals();

  // Readable while one is pending.
  static int fd();
  // All that are pending.
  static std::vector<JobSignal> take();
  // Whether a process has sent this signal, which may also be SIGINT, to the group since the last such call.
  static bool reached_group(int number);
  // Whether one has been taken that asks the job to end.
  bool were_told_to_end() const { return were_told_to_end_; }
  // While this is set, those that ask the job to end have their default action.
  void set_fatal(bool fatal);

 private:
  std::vector<int> caught_;
  std::pair<Fd, Fd> arrivals_ = socket_pair();
  Process witness_;
  Fd to_witness_;
  bool were_told_to_end_ = false;
};

// The witness's whole life. It is asked on its standard input.
int witness_signals();

}  // namespace pkdb
