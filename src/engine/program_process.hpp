// The debugged process: pkdb's own child; a rank, which is reached through its starter
// (supervisor/starter.hpp); or a guest, which is reached through its supervisor.
#pragma once

#include <functional>

#include "protocol/ranks.hpp"
#include "support/job_signals.hpp"
#include "support/link.hpp"
#include "support/process.hpp"

namespace pkdb {

class ProgramProcess {
 public:
  ProgramProcess() = default;
  // `observer` may be closed.
  explicit ProgramProcess(Process child, Link observer = {});
  // Has the starter start `command`. Throws Error if it cannot.
  ProgramProcess(Link starter, const std::vector<std::string>& command);
  // A guest's status is its own parent's to hear. To `wait` it has always ended well.
  ProgramProcess(pid_t guest, std::function<void(int)> signal)
      : guest_pid_(guest), signal_guest_(std::move(signal)) {}

  bool is_guest() const { return guest_pid_ != 0; }
  // On its own node.
  pid_t pid() const { return is_guest() ? guest_pid_ : rank_pid_ != 0 ? rank_pid_ : child_.pid(); }
  void signal(int number);
  // Unless the program has had it already.
  void pass_on(const JobSignal& arrived);
  // None while it is still running at the deadline.
  std::optional<ExitStatus> wait(const Deadline& deadline);
  // Readable when it may have ended; -1 once take_end has said so.
  int fd() const;
  // True once, when it has ended.
  bool take_end();

  // The observer (agent/observer.py) answers while the program runs. None if it has not in time. Throws Error
  // if it refuses.
  template <class Question>
  std::optional<typename Question::Reply> ask_observer(const Question& question, const Deadline& deadline) {
    const std::optional<Json> reply = exchange(question, deadline);
    return reply ? std::optional(answer_in(*reply).get<typename Question::Reply>()) : std::nullopt;
  }
  // Lets the launcher see the end of a rank.
  void release() { starter_.close(); }

 private:
  std::optional<Json> exchange(Json question, const Deadline& deadline);
  // The starter's next message. None at the deadline, or once the rank has ended.
  std::optional<Json> hear_starter(const Deadline& deadline);

  Process child_;
  Fd child_ended_;
  Link starter_;  // for a child, its observer
  pid_t rank_pid_ = 0;
  pid_t guest_pid_ = 0;
  std::function<void(int)> signal_guest_;
  std::optional<ExitStatus> rank_status_;
  int questions_ = 0;
  bool end_taken_ = false;
};

}  // namespace pkdb
