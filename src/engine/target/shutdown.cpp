#include "engine/target/shutdown.hpp"

#include <unistd.h>

#include <csignal>

#include "support/exit_status.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

constexpr auto kSilentWait = 2s;
// For Python to hear of it.
constexpr auto kTimeForCall = 3s;
constexpr auto kTimeForKernel = 10s;
constexpr auto kTimeForHang = 1s;
// For the clean-up.
constexpr auto kTimeUnattended = 300s;
constexpr auto kTimeBesideLostPeer = 60s;
constexpr auto kTimeBesideStuckKernel = 20s;
// For the interpreter to finish afterwards. The files are safe by then.
constexpr auto kTimeToExit = 10s;
constexpr auto kTimeToExitBesideStuck = 1s;

}  // namespace

Shutdown::Shutdown(TargetLink& link, Console& console, Obstacle obstacle, std::optional<int> status)
    : link_(link), console_(console), obstacle_(obstacle), status_(status), is_attended_(isatty(0) == 1) {
  if (is_attended_ && status_) explain_at_ = after(kSilentWait);
  if (obstacle == Obstacle::kNone) note_unwinding();
}

void Shutdown::enter(Stage stage) {
  stage_ = stage;
  stage_began_ = Clock::now();
}

void Shutdown::note_unwinding() {
  if (stage_ == Stage::kAsked) enter(Stage::kUnwinding);
}

void Shutdown::note_cleaned_up() {
  if (is_cleaning_up()) enter(Stage::kExiting);
}

void Shutdown::note_fault(bool on_gpu) {
  if (obstacle_ == Obstacle::kFault || was_rescued_) return;
  obstacle_ = on_gpu ? Obstacle::kHang : Obstacle::kFault;
  if (!status_) status_ = kExitFault;
}

void Shutdown::note_peers(bool are_cleaning_up, bool one_is_lost) {
  if (peers_are_cleaning_up_ && stage_ == Stage::kExiting) stage_began_ = Clock::now();
  peers_are_cleaning_up_ = are_cleaning_up;
  peer_is_lost_ = one_is_lost;
}

void Shutdown::hurry(bool program_has_signal) {
  if (stage_ == Stage::kUnwinding && !std::exchange(was_interrupted_, true)) {
    if (!program_has_signal) link_.program().signal(SIGINT);  // for a KeyboardInterrupt
  } else if (stage_ < Stage::kRescuing) {
    rescue();
  } else {
    enter(Stage::kOver);
  }
}

Deadline Shutdown::end_of_stage() const {
  const bool is_stuck = obstacle_ >= Obstacle::kHang;
  // A process that is not rescued dies of its fault, and must show the diagnosis first.
  if (obstacle_ == Obstacle::kFault && stage_ < Stage::kRescuing)
    return stage_began_ + (can_be_rescued_ ? 0s : kTimeForHang);
  switch (stage_) {
    case Stage::kAsked:
      return stage_began_ + (is_stuck                         ? kTimeForHang
                             : obstacle_ == Obstacle::kKernel ? kTimeForKernel
                                                              : kTimeForCall);
    case Stage::kUnwinding:
      if (is_stuck) return stage_began_ + kTimeBesideStuckKernel;
      if (is_attended_ || !status_) return std::nullopt;
      return stage_began_ + (peer_is_lost_ ? kTimeBesideLostPeer : kTimeUnattended);
    case Stage::kRescuing:
      return stage_began_ + kTimeBesideStuckKernel;
    case Stage::kExiting:
      if (peers_are_cleaning_up_ || !status_) return std::nullopt;
      if (was_rescued_) return stage_began_;
      return stage_began_ + (is_stuck || peer_is_lost_ ? kTimeToExitBesideStuck : kTimeToExit);
    case Stage::kOver:
      break;
  }
  return stage_began_;
}

Deadline Shutdown::next_deadline() const {
  return earlier(explain_at_, end_of_stage());
}

void Shutdown::rescue() {
  if (!can_be_rescued_) {
    if (obstacle_ != Obstacle::kFault)
      console_.notice("pkdb: a call that has not returned cannot be cut short; the cell ends when it does");
    return enter(Stage::kOver);
  }
  if (stage_ == Stage::kUnwinding) {
    console_.notice(
        "pkdb: the program's clean-up has not finished; running its exit handlers and flushing its files");
  } else if (obstacle_ == Obstacle::kKernel || (obstacle_ == Obstacle::kCall && is_attended_)) {
    console_.notice(
        "pkdb: the program is in a call that has not returned, so its `finally` blocks cannot run; running "
        "its exit handlers and flushing its files");
  }
  enter(Stage::kRescuing);
  was_rescued_ = true;
  const std::optional<launches::RecordedLaunch> launch = link_.running_launch();
  link_.request(supervisor::Rescue{launch ? std::optional(launch->thread) : std::nullopt});
}

bool Shutdown::is_over() {
  if (passed(explain_at_)) {
    explain_at_.reset();
    console_.notice("pkdb: waiting for the program to clean up; Ctrl-C cuts that short");
  }
  if (!passed(end_of_stage())) return false;
  if (stage_ == Stage::kRescuing)
    console_.notice("pkdb: the program's exit handlers have not finished; killing it");
  if (stage_ >= Stage::kRescuing) return true;
  rescue();
  return false;
}

}  // namespace pkdb
