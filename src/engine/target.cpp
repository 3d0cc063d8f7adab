#include "engine/target.hpp"

#include <algorithm>
#include <csignal>

#include "engine/checks/finding_report.hpp"
#include "engine/interrupts.hpp"
#include "engine/orders.hpp"
#include "support/error.hpp"
#include "support/exit_status.hpp"

namespace pkdb {

using namespace std::chrono_literals;

Target::Target(SharedState& shared, const Installation& installation, Program program)
    : shared_(shared),
      program_(std::move(program)),
      link_(program_.inspects() ? TargetLink(installation, Outsider{program_.process})
                                : TargetLink(installation, program_.observed)) {
  if (program_.inspects()) inspect();
}

Target::Target(SharedState& shared, const Installation& installation, Program program, JoinedRank rank)
    : shared_(shared), program_(std::move(program)), link_(installation, std::move(rank)) {}

void Target::advance() {
  // Bounded, so that a flood of stops keeps out neither Ctrl-C nor the other ranks.
  constexpr int kEventsAtOnce = 16;
  for (int count = 0; count < kEventsAtOnce && state_ != State::kEnded; ++count) {
    const std::optional<Json> event = link_.next_event(Clock::now());
    if (!event) break;
    const uint64_t presses = interrupts::taken();
    dispatch(*event);
    if (shutdown_ && stop_) abandon_stop();
    // The evaluator takes a Ctrl-C that comes while it tests a condition, but may finish all the same.
    if (state_ == State::kRunning && interrupts::taken() != presses && event->at("type") != "interrupted")
      interrupts::put_back();
  }
  try {
    check_timers();
  } catch (const Error&) {
    // A program may end while a timer's work is under way. Its end is the news, and the next event.
    if (!link_.has_lost_agent()) throw;
  }
}

std::string Target::describe_end() {
  const std::optional<ExitStatus> status = link_.program().wait(Clock::now());
  return status && status->signal != 0 ? "killed by " + signal_name(status->signal)
                                       : fmt::format("exited with status {}", exit_status_);
}

Deadline Target::next_deadline() const {
  if (shutdown_) return shutdown_->next_deadline();
  Deadline next;
  const Deadline hang =
      shared_.settings.hang_timeout > 0 ? look_for_hang_at_.value_or(Clock::now()) : Deadline();
  for (const Deadline& each :
       {look_for_kernel_at_, repeat_interrupt_at_, hang, call_again_at_, next_trouble_deadline()}) {
    if (each && (!next || *each < *next)) next = each;
  }
  return next;
}

void Target::check_timers() {
  if (shutdown_) return attend_to_shutdown();
  if (state_ == State::kRunning) attend_to_trouble();
  if (state_ == State::kRunning && passed(look_for_kernel_at_)) look_for_interrupted_kernel();
  if (state_ == State::kRunning && passed(repeat_interrupt_at_)) repeat_interrupt();
  if (state_ == State::kRunning && shared_.settings.hang_timeout > 0 &&
      passed(look_for_hang_at_.value_or(Clock::now()))) {
    look_for_hang();
  }
  if (state_ == State::kRunning && passed(call_again_at_)) call_agent(4 * call_patience_);
}

// --- The agent ---

Json Target::orders() {
  const Json current = standing_orders(shared_, rank());
  Json changed = Json::object();
  for (const auto& [key, value] : current.items()) {
    if (orders_sent_[key] != value) changed[key] = value;
  }
  orders_sent_ = current;
  if (!pending_reloads_.empty()) changed["reload"] = std::exchange(pending_reloads_, {});
  return changed;
}

void Target::reply(Json message) {
  message["type"] = "reply";
  message.update(orders());
  // Outer code cannot unwind, so after `quit` its launches go on until it has ended.
  if (shutdown_ ? launches_.empty() : detached_by_user_) message["action"] = shutdown_ ? "quit" : "detach";
  link_.tell_agent(std::move(message));
}

void Target::host_command(const std::optional<std::string>& line, bool is_python) {
  Json command = {{"type", "command"}, {"line", line ? Json(*line) : Json()}, {"python", is_python}};
  command.update(orders());
  link_.tell_agent(std::move(command));
  state_ = State::kRunning;
}

const Json& Target::search_path() {
  if (state_ == State::kAtHost)
    search_path_ = link_.ask_agent({{"type", "search_path"}}).value("path", search_path_);
  return search_path_;
}

// --- The native debugger ---

void Target::attach(const std::string& device) {
  const Json reply = link_.request({{"type", "attach"}, {"device", device}});
  attached_ = true;
  if (reply.contains("attached") && shared_.settings.verbose) {
    shared_.console.notice(fmt::format("Attached {}.", reply["attached"].get<std::string>()));
  }
}

void Target::attach_at_stop() {
  if (!troubles_.is_stopped) attach(stop_->launch().at("device"));
}

void Target::release_debugger() {
  if (!attached_) return;
  attached_ = false;
  link_.request({{"type", "detach"}});
  if (shared_.settings.verbose) shared_.console.notice("Detached the native debugger.");
}

// --- Stopping and going on ---

void Target::note_hits(const std::vector<int>& ids, StopNews& news) {
  for (const int id : ids) {
    Breakpoint* const breakpoint = shared_.breakpoints.find(id);
    if (breakpoint == nullptr) continue;
    news.breakpoints.push_back(id);
    news.commands.insert(news.commands.end(), breakpoint->commands.begin(), breakpoint->commands.end());
    news.silent = news.silent || breakpoint->silent;
    if (!breakpoint->temporary) continue;
    news.banner += fmt::format("Deleted {}\n", breakpoint->title());
    std::erase(breakpoint->ranks, rank());
    if (breakpoint->ranks.empty()) shared_.breakpoints.remove(id);
  }
}

void Target::enter(std::unique_ptr<KernelStop> stop, const std::vector<int>& breakpoints) {
  stop_ = std::move(stop);
  state_ = State::kInKernel;
  interrupt_answered_ = true;
  forget_interrupt();
  news_.emplace();
  note_hits(breakpoints, *news_);
  news_->location = stop_->announcement();
  if (stop_->finding() && stop_->finding()->kind != "watch") {
    trouble_ = Diagnosis::Kind::kFault;
    if (program_.batch) news_->commands = {"backtrace", "locals"};
    if (!program_.report.empty()) report_finding(shared_, *stop_, program_.report);
  }
}

void Target::resume_kernel(Motion motion, int line) {
  if (!program_.core.empty()) fail("A core dump cannot be run; `quit` closes it");
  stop_->resume(motion, line);
  kernel_resumed();
}

void Target::kernel_resumed() {
  const bool on_gpu = stop_ && stop_->on_gpu();
  if (on_gpu && troubles_.is_stopped && trouble_ == Diagnosis::Kind::kFault && !program_.inspects()) {
    shared_.console.notice("A program cannot go on after a CUDA fault, so pkdb ends it.");
    return quit(kExitFault);
  }
  stop_.reset();
  state_ = State::kRunning;
  resumed_at_ = Clock::now();
  troubles_.gpu_watch.restart(resumed_at_);
  if (troubles_.is_stopped) {
    leave_trouble(on_gpu);
  } else {
    trouble_.reset();
    release_debugger();
  }
  for (const Json& event : std::exchange(deferred_, {})) dispatch(event);
}

void Target::run_on() {
  forget_interrupt();
  call_agent();
}

// The agent ignores a call that comes as it leaves its prompt, so an unanswered one is repeated. Ever more
// seldom, because a call that waits behind a blocked thread is not lost.
void Target::call_agent(std::chrono::milliseconds patience) {
  call_again_at_.reset();
  // The end of a debug launch brings the agent its orders anyway.
  if (!program_.observed || !launches_.empty()) return;
  if (!detached_by_user_ && pending_reloads_.empty() && orders_sent_ == standing_orders(shared_, rank()))
    return;
  link_.program().signal(SIGURG);
  call_patience_ = patience;
  call_again_at_ = after(patience);
}

void Target::detach() {
  if (program_.inspects()) return kill();
  shared_.settings.hang_timeout = 0;
  detached_by_user_ = true;
  link_.request({{"type", "watch"}, {"ours_to_end", false}});
  if (state_ == State::kInKernel) return resume_kernel(Motion::kDetach);
  release_debugger();
  if (state_ == State::kRunning) return run_on();
  link_.tell_agent({{"type", "command"}, {"line", nullptr}, {"action", "detach"}});
  state_ = State::kRunning;
}

}  // namespace pkdb
