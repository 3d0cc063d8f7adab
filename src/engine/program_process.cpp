#include "engine/program_process.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "support/error.hpp"

namespace pkdb {

ProgramProcess::ProgramProcess(Process child, Link observer)
    : child_(std::move(child)),
      child_ended_(static_cast<int>(syscall(SYS_pidfd_open, child_.pid(), 0))),
      starter_(std::move(observer)) {}

ProgramProcess::ProgramProcess(Link starter, const std::vector<std::string>& command)
    : starter_(std::move(starter)) {
  starter_.send(ranks::Start{command});
  const std::optional<Json> started = hear_starter(std::nullopt);
  if (!started) fail("a rank could not start {}; every node needs pkdb at the same path", command.at(0));
  rank_pid_ = started->get<ranks::Started>().pid;
}

std::optional<Json> ProgramProcess::hear_starter(const Deadline& deadline) {
  while (!rank_status_) {
    std::optional<Json> message = starter_.poll();
    if (message && !ranks::Ended::matches(*message)) return message;
    if (message) {
      const auto [code, signal] = message->get<ranks::Ended>();
      rank_status_ = {code, signal};
    } else if (!starter_.open()) {
      rank_status_ = {0, SIGKILL};  // The program dies with its starter.
    } else if (passed(deadline)) {
      break;
    } else {
      wait_readable({starter_.fd()}, deadline);
    }
  }
  return std::nullopt;
}

void ProgramProcess::signal(int number) {
  if (is_guest()) return signal_guest_(number);
  child_.signal(number);
  if (rank_pid_ != 0) starter_.send(ranks::Signal{number});
}

void ProgramProcess::pass_on(const JobSignal& arrived) {
  if (is_guest()) return;  // It is its own parent's to signal.
  // A rank is never in our process group, and its starter knows what it has had.
  if (rank_pid_ != 0 || !arrived.reached_group || getpgid(child_.pid()) != getpgrp()) signal(arrived.number);
}

std::optional<ExitStatus> ProgramProcess::wait(const Deadline& deadline) {
  if (is_guest()) return ExitStatus{};
  if (rank_pid_ == 0) return child_.wait(deadline);
  while (hear_starter(deadline)) {
    // An answer that came too late.
  }
  return rank_status_;
}

int ProgramProcess::fd() const {
  return end_taken_ ? -1 : rank_pid_ != 0 ? starter_.fd() : child_ended_.get();
}

bool ProgramProcess::take_end() {
  if (end_taken_ || is_guest()) return false;
  end_taken_ = rank_pid_ != 0 ? wait(Clock::now()).has_value() : wait_readable({fd()}, Clock::now());
  return end_taken_;
}

std::optional<Json> ProgramProcess::exchange(Json question, const Deadline& deadline) {
  if (!starter_.open()) return std::nullopt;
  question.update(ranks::Numbered{++questions_});
  starter_.send(question);
  while (std::optional<Json> answer = hear_starter(deadline)) {
    if (answer->get<ranks::Numbered>().id == questions_) return answer;
  }
  return std::nullopt;
}

}  // namespace pkdb
