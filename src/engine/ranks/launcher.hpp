// The user's launcher (mpirun, torchrun, srun), and how its ranks join.
//
// The launcher's command line names only a contact file, which its owner alone can read. That holds the
// address and two secrets made for the run: one that a rank shows before anything it says is parsed, and one
// that pkdb shows in return. The file goes as soon as every rank has joined.
//
// The launcher has a session of its own and no standard input, so Ctrl-C and typed lines are pkdb's.
#pragma once

#include <atomic>
#include <thread>

#include "engine/ranks/reception.hpp"

namespace pkdb {

class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  // Ends it, gently if it allows.
  ~Launcher();

  // Starts it and returns its ranks, lowest first, once all have joined. Throws Error, also on Ctrl-C.
  std::vector<JoinedRank> start(const Installation& installation, const Program& program,
                                Reception& reception);
  // None while it is still running at the deadline.
  std::optional<ExitStatus> wait(const Deadline& deadline) { return process_.wait(deadline); }
  void signal(int number) const { process_.signal(number); }
  // Drops what it says from now on: when the user quits, its complaints about the ranks are noise.
  void mute() { muted_ = true; }

 private:
  void relay_errors();

  Process process_;
  Fd errors_;
  std::thread relay_;
  std::atomic<bool> muted_ = false;
  std::atomic<bool> finished_ = false;
};

}  // namespace pkdb
