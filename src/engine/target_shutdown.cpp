// How a target comes from wherever it stands to its Shutdown, which has the policy.
#include "engine/target.hpp"
#include "support/agent_signals.hpp"
#include "support/error.hpp"

namespace pkdb {

Shutdown::Obstacle Target::obstacle_to_quitting(bool job_is_stuck) {
  using Obstacle = Shutdown::Obstacle;
  if (state_ == State::kAtHost || left_last_stop_) return Obstacle::kNone;
  if (troubles_.is_stopped)
    return trouble_ == Diagnosis::Kind::kFault && !stop_->on_gpu() ? Obstacle::kFault : Obstacle::kHang;
  if (!launches_.empty()) return Obstacle::kKernel;
  if (job_is_stuck) return Obstacle::kHang;
  return link_.running_launch() ? Obstacle::kKernel : Obstacle::kCall;
}

void Target::quit(std::optional<int> status, bool job_is_stuck) {
  if (state_ == State::kEnded || shutdown_) return;
  if (program_.inspects()) return kill();
  try {
    shutdown_.emplace(link_, shared_.console, obstacle_to_quitting(job_is_stuck), status);
    if (has_cleaned_up_) shutdown_->note_cleaned_up();
    detached_by_user_ = true;
    forget_interrupt();
    if (state_ == State::kAtHost) return quit_at_prompt();
    const int order = status == 0 ? agent_signals::quit() : agent_signals::quit_at_fault();
    // After a fault the program must run none of its own code, so the signal is waiting when it wakes.
    // Otherwise it comes last, since cuda-gdb can lose one as it detaches.
    if (troubles_.gpu_has_faulted) link_.program().signal(order);
    stop_ ? abandon_stop() : release_debugger();
    // The end of a debug launch brings the agent its orders anyway.
    if (status && launches_.empty() && !troubles_.gpu_has_faulted) link_.program().signal(order);
  } catch (const Error&) {
    if (!shutdown_) kill();  // The supervisor has gone.
  }
}

void Target::quit_at_prompt() {
  state_ = State::kRunning;
  news_.reset();
  launches_.clear();
  try {
    release_debugger();
  } catch (const Error&) {
    drop_debugger();
  }
  link_.tell_agent({{"type", "command"}, {"line", nullptr}, {"action", "quit"}});
}

void Target::abandon_stop() {
  const bool was_stuck = std::exchange(troubles_.is_stopped, false);
  stop_.reset();
  news_.reset();
  trouble_.reset();
  state_ = State::kRunning;
  try {
    if (troubles_.gpu_has_faulted) {
      drop_debugger();
    } else {
      attached_ = false;
      link_.request({{"type", "detach"}});
      if (!launches_.empty() && launches_.back()->control().placed()) launches_.back()->abandon();
      if (!was_stuck) link_.go_on();
    }
  } catch (const Error&) {
    drop_debugger();
  }
  for (const Json& event : std::exchange(deferred_, {})) dispatch(event);
}

// At a fault cuda-gdb must not get the chance to let go: it would kill the program, or after an assert clear
// the error.
void Target::drop_debugger() {
  attached_ = false;
  link_.request({{"type", "detach"}, {"by_force", true}});
}

void Target::attend_to_shutdown() {
  if (state_ == State::kEnded || !shutdown_) return;
  if (std::exchange(troubles_.cpu_fault_reported, false)) shutdown_->note_fault(false);
  if (std::exchange(troubles_.gpu_fault_reported, false)) {
    shutdown_->note_fault(true);
    drop_debugger();
  }
  if (shutdown_->is_over()) kill();
}

void Target::on_unwinding(const Json& /*event*/) {
  if (shutdown_) shutdown_->note_unwinding();
}

void Target::on_cleaned_up(const Json& /*event*/) {
  has_cleaned_up_ = true;
  if (shutdown_) shutdown_->note_cleaned_up();
}

void Target::kill() {
  link_.program().signal(SIGKILL);
  if (shutdown_) exit_status_ = shutdown_->status().value_or(128 + SIGINT);
  show_profile();
  stop_.reset();
  for (const auto& launch : std::exchange(launches_, {})) launch->account(0, "");
  state_ = State::kEnded;
}

}  // namespace pkdb
