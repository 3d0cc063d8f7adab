// How a target comes from wherever it stands to its Shutdown, which has the policy.
#include "engine/interrupts.hpp"
#include "engine/target/target.hpp"
#include "support/agent_signals.hpp"
#include "support/error.hpp"

namespace pkdb {

Shutdown::Obstacle Target::obstacle_to_quitting(bool job_is_stuck) {
  using Obstacle = Shutdown::Obstacle;
  if (state_ == State::kAtHost || host_.has_left_the_last()) return Obstacle::kNone;
  if (is_diagnosed())
    return stop_cause() == StopCause::kFault && !stop_->on_gpu() ? Obstacle::kFault : Obstacle::kHang;
  if (!launches_.empty()) return Obstacle::kKernel;
  if (job_is_stuck) return Obstacle::kHang;
  return link_.running_launch() ? Obstacle::kKernel : Obstacle::kCall;
}

void Target::quit(std::optional<int> status, bool job_is_stuck) {
  if (state_ == State::kEnded || shutdown_) return;
  if (program_.inspects()) return kill();
  launches_.catch_up();
  try {
    shutdown_.emplace(link_, shared_.console, obstacle_to_quitting(job_is_stuck), status);
    if (program_.guest && !program_.guest->is_test) shutdown_->never_rescue();
    if (is_child()) link_.request(supervisor::Watch{.ours_to_end = true});
    if (has_cleaned_up_) shutdown_->note_cleaned_up();
    is_detached_ = true;
    interruption_.forget();
    if (state_ == State::kAtHost) return quit_at_prompt();
    const int order = status == 0 ? agent_signals::quit() : agent_signals::quit_at_fault();
    // After a fault the program must run none of its own code, so the signal is waiting when it wakes.
    // Otherwise it comes last, since cuda-gdb can lose one as it detaches.
    if (faults_.gpu_has_faulted()) link_.program().signal(order);
    stop_ ? abandon_stop() : debugger_.release();
    // The end of a debug launch brings the agent its orders anyway.
    if (status && launches_.empty() && !faults_.gpu_has_faulted()) link_.program().signal(order);
  } catch (const Error&) {
    if (!shutdown_) kill();  // The supervisor has gone.
  }
}

void Target::let_go() {
  if (state_ == State::kEnded) return;
  stop_.reset();
  launches_.end_all("pkdb had let its process go");
  link_.hang_up();
  state_ = State::kEnded;
}

void Target::quit_at_prompt() {
  state_ = State::kRunning;
  news_.reset();
  launches_.forget();
  try {
    debugger_.release();
  } catch (const Error&) {
    debugger_.drop();
  }
  link_.tell_agent(questions::Command{.action = orders::Action::kQuit});
}

void Target::abandon_stop() {
  const bool was_diagnosed = is_diagnosed();
  stop_.reset();
  news_.reset();
  state_ = State::kRunning;
  try {
    if (faults_.gpu_has_faulted()) {
      debugger_.drop();
    } else {
      debugger_.detach();
      if (launches_.armed() != nullptr) launches_.armed()->abandon();
      if (!was_diagnosed) link_.go_on();
    }
  } catch (const Error&) {
    debugger_.drop();
  }
  for (supervisor::Event& event : std::exchange(deferred_, {})) dispatch(std::move(event));
}

void Target::attend_to_shutdown() {
  if (state_ == State::kEnded || !shutdown_) return;
  if (faults_.take_cpu_fault()) shutdown_->note_fault(false);
  if (faults_.take_gpu_fault()) {
    shutdown_->note_fault(true);
    debugger_.drop();
  }
  if (shutdown_->is_over()) kill();
}

void Target::await_end(bool supervisor_died) {
  constexpr auto kTimeToDie = std::chrono::seconds(5);
  if (supervisor_died) {
    shared_.console.error("pkdb's supervisor process has died, so the program can no longer be debugged.");
    link_.program().signal(SIGCONT);
  }
  stop_.reset();
  if (on_losing_agent) on_losing_agent();
  if (program_.inspects()) return kill();
  if (shutdown_ && shutdown_->status()) {
    const std::optional<ExitStatus> end = link_.program().wait(after(kTimeToDie));
    if (end && end->signal != 0 && shutdown_->is_cleaning_up() && link_.host().empty()) {
      shared_.console.notice(fmt::format("pkdb: the program was killed by {} before it had cleaned up",
                                         signal_name(end->signal)));
    }
    return kill();
  }
  launches_.end_all("the program ended in it");
  if (shared_.settings.hang_timeout > 0 && !supervisor_died && link_.host().empty()) {
    const std::string why = link_.request(supervisor::AskActivity{}).no_debugger;
    if (!why.empty()) search_.give_up_on_gpu(why);
  }
  // The program may outlive its agent, after `exec` for one. Until it ends, Ctrl-C is its own affair.
  std::optional<ExitStatus> status;
  while (!(status = link_.program().wait(after(std::chrono::milliseconds(100))))) {
    if (interrupts::take() == interrupts::Source::kProcess) link_.program().signal(SIGINT);
    for (const JobSignal& signal : JobSignals::take()) link_.program().pass_on(signal);
  }
  is_working_ = false;
  // A child that has lost its link joins again at its next launch.
  const bool may_run_on = is_child() ? supervisor_died : status->signal == 0;
  if (shared_.settings.checks.kinds != 0 && !has_announced_exit_ && !is_detached_ && may_run_on)
    shared_.coverage.note_unseen(
        "whatever ran after pkdb lost the program (to exec, or a closed descriptor)");
  if (link_.host().empty() && status->signal != 0 && status->signal != SIGINT && status->signal != SIGPIPE) {
    shared_.console.notice(fmt::format("The program was killed by {}.", signal_name(status->signal)));
  }
  if (!profile_.empty()) shared_.console.write(profile_);
  exit_status_ = status->for_shell();
  state_ = State::kEnded;
}

void Target::kill() {
  if (!link_.has_started_engine()) link_.program().signal(SIGKILL);
  if (shutdown_) exit_status_ = shutdown_->status().value_or(128 + SIGINT);
  if (!profile_.empty()) shared_.console.write(profile_);
  stop_.reset();
  launches_.end_all("");
  state_ = State::kEnded;
}

}  // namespace pkdb
