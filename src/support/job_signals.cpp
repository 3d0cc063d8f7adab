#include "support/job_signals.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <set>
#include <thread>

namespace pkdb {
namespace {

// `timeout` signals its child and then the group, and Slurm goes through the processes one by one.
constexpr auto kSendersRound = std::chrono::milliseconds(100);
constexpr auto kWitnessPatience = std::chrono::seconds(5);

JobSignals* job_signal_catcher = nullptr;
std::atomic<int> job_signal_writer = -1;

void note_job_signal(int number) {
  const int saved = errno;
  const auto byte = static_cast<unsigned char>(number);
  send(job_signal_writer, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  errno = saved;
}

}  // namespace

JobSignals::JobSignals(const std::string& supervisor) {
  auto [ours, theirs] = socket_pair();
  Spawn spawn{.arguments = {supervisor, "witness"},
              .input = theirs.get(),
              .output = theirs.get(),
              .errors = theirs.get(),
              .blocked = {kJobSignals.begin(), kJobSignals.end()},
              .dies_with_us = true};
  spawn.blocked.push_back(SIGINT);
  witness_ = Process(spawn);
  to_witness_ = std::move(ours);
  job_signal_catcher = this;
  job_signal_writer = arrivals_.first.get();
  for (const int number : kJobSignals) {
    struct sigaction before {};
    if (sigaction(number, nullptr, &before) == 0 && before.sa_handler == SIG_DFL) caught_.push_back(number);
  }
  set_fatal(false);
}

JobSignals::~JobSignals() {
  // The handlers stay: a signal that comes after the program's end must not take the place of its status.
  job_signal_writer = -1;
  job_signal_catcher = nullptr;
}

void JobSignals::set_fatal(bool fatal) {
  for (const int number : caught_)
    std::signal(number, fatal && JobSignal{number}.asks_to_end() ? SIG_DFL : note_job_signal);
}

int JobSignals::fd() {
  return job_signal_catcher != nullptr ? job_signal_catcher->arrivals_.second.get() : -1;
}

std::vector<JobSignal> JobSignals::take() {
  if (!wait_readable({fd()}, Clock::now())) return {};
  std::this_thread::sleep_for(kSendersRound);
  std::set<int> numbers;
  for (unsigned char number = 0; recv(fd(), &number, 1, MSG_DONTWAIT) == 1;) numbers.insert(number);
  std::vector<JobSignal> signals;
  for (const int number : numbers) {
    signals.push_back({number, reached_group(number)});
    if (signals.back().asks_to_end()) job_signal_catcher->were_told_to_end_ = true;
  }
  return signals;
}

bool JobSignals::reached_group(int number) {
  if (job_signal_catcher == nullptr) return false;
  Fd& witness = job_signal_catcher->to_witness_;
  char byte = static_cast<char>(number);
  if (!witness || !write_all(witness.get(), {&byte, 1})) return false;
  const Deadline deadline = after(kWitnessPatience);
  while (!wait_readable({witness.get()}, deadline) && !passed(deadline)) continue;
  if (recv(witness.get(), &byte, 1, MSG_DONTWAIT) == 1) return byte != 0;
  witness.close();  // A late answer would pass for the next one.
  return false;
}

int witness_signals() {
  prctl(PR_SET_NAME, "signal-witness");  // `pkill pkdb` misses the program, so it must miss this process too.
  for (char number = 0; read(STDIN_FILENO, &number, 1) == 1;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, number);
    siginfo_t info{};
    const timespec at_once{};
    // The engine knows the terminal's Ctrl-C by itself, and often takes it without asking.
    const bool has_come =
        sigtimedwait(&asked, &info, &at_once) == number && (number != SIGINT || info.si_code != SI_KERNEL);
    const char answer = has_come ? 1 : 0;
    write_all(STDOUT_FILENO, {&answer, 1});
  }
  return 0;
}

}  // namespace pkdb
