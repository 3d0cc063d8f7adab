#include "engine/target/target.hpp"

#include "engine/diagnosis/advice.hpp"
#include "engine/diagnosis/native_stop.hpp"
#include "engine/diagnosis/report.hpp"
#include "engine/interrupts.hpp"
#include "engine/past/captures.hpp"
#include "engine/target/inspection.hpp"
#include "support/agent_signals.hpp"
#include "support/exit_status.hpp"

namespace pkdb {

Target::Target(SharedState& shared, const Installation& installation, Program program)
    : shared_(shared),
      program_(std::move(program)),
      link_(program_.inspects() ? TargetLink(installation, Outsider{program_.process})
            : program_.guest    ? TargetLink(installation, *program_.guest)
                                : TargetLink(installation, program_.observed)) {
  if (!program_.inspects()) return;
  shared_.evaluator.warm_up();
  enter(program_.core.empty() ? inspect_process(shared_, link_, debugger_, program_.process)
                              : inspect_core(shared_, link_, program_.core));
}

Target::Target(SharedState& shared, const Installation& installation, Program program, JoinedRank rank)
    : shared_(shared), program_(std::move(program)), link_(installation, std::move(rank)) {}

Target::Target(SharedState& shared, Program program, JoinedChild child)
    : shared_(shared), program_(std::move(program)), link_(std::move(child)) {}

void Target::advance() {
  // Bounded, so that a flood of stops keeps out neither Ctrl-C nor the other ranks.
  constexpr int kEventsAtOnce = 16;
  for (int count = 0; count < kEventsAtOnce && state_ != State::kEnded; ++count) {
    std::optional<supervisor::Event> event = link_.next_event();
    if (!event) break;
    const uint64_t presses = interrupts::taken();
    const bool answers_press = is_any_of<agent::Interrupted>(*event);
    dispatch(std::move(*event));
    if (shutdown_ && stop_) abandon_stop();
    // The evaluator takes a Ctrl-C that comes while it tests a condition, but may finish all the same.
    if (state_ == State::kRunning && interrupts::taken() != presses && !answers_press) interrupts::put_back();
  }
  try {
    shutdown_ ? attend_to_shutdown() : check_timers();
  } catch (const Error&) {
    // A program may end while a timer's work is under way. Its end is the news, and the next event.
    if (!link_.has_lost_agent()) throw;
  }
}

Deadline Target::next_deadline() const {
  if (shutdown_) return shutdown_->next_deadline();
  if (program_.inspects()) return after(std::chrono::milliseconds(200));
  return earlier(earlier(faults_.next_deadline(), interruption_.next_deadline()),
                 earlier(hangs_.next_deadline(), orders_.call_again_at()));
}

void Target::check_timers() {
  const auto runs = [this] { return state_ == State::kRunning && !shutdown_; };
  if (!runs()) return;
  if (program_.inspects()) {
    if (process_alive(program_.process)) return;
    if (program_.core.empty()) shared_.console.line(fmt::format("Process {} has ended.", program_.process));
    state_ = State::kEnded;
    return;
  }
  enter(faults_.diagnose(is_detached_));
  if (stop_ && is_detached_) {
    shared_.console.write(take_news().value_or(StopNews{}).location);
    kernel_resumed();
  }
  if (runs()) enter(interruption_.look_for_kernel());
  if (runs() && interruption_.must_be_repeated()) interrupt(false);
  if (runs()) enter(hangs_.look(!program_.batch, faults_.gpu_has_faulted()));
  if (runs() && passed(orders_.call_again_at())) call_agent(true);
}

std::string Target::describe_end() {
  const std::optional<ExitStatus> status = link_.program().wait(Clock::now());
  return status && status->signal != 0 ? "killed by " + signal_name(status->signal)
                                       : fmt::format("exited with status {}", exit_status_);
}

// --- Host code ---

void Target::host_command(const std::optional<std::string>& line, bool is_python) {
  link_.tell_agent(orders_.with_orders(questions::Command{.line = line, .python = is_python}));
  state_ = State::kRunning;
}

const Inventory& Target::inventory() {
  // A fault is reported by another way, and may have overtaken the agent's news.
  for (const agent::Inventory& news : link_.take_inventories()) inventory_.add(news);
  return inventory_;
}

void Target::call_agent(bool is_repeat) {
  // The end of a debug launch brings the agent its orders anyway.
  const bool is_needed = !program_.inspects() && launches_.empty() && (is_detached_ || orders_.has_news());
  is_needed ? orders_.call(is_repeat, program_.observed) : orders_.stop_calling();
}

void Target::pass_on_orders() {
  if (is_under_way() && !is_leaving() && !orders_.call_again_at()) call_agent();
}

void Target::run_on() {
  interruption_.forget();
  call_agent();
}

void Target::reload(const std::string& kernel) {
  orders_.order_reload(kernel);
  if (state_ == State::kAtHost) host_command("");
  if (is_under_way()) run_on();
}

// --- Kernels ---

void Target::interrupt(bool program_has_signal) {
  if (program_.inspects()) return enter(inspect_process(shared_, link_, debugger_, program_.process));
  if (shutdown_) return shutdown_->hurry(program_has_signal);
  // To a child SIGINT means KeyboardInterrupt, as it does without pkdb.
  if (is_child() || !program_has_signal)
    link_.program().signal(is_child() ? agent_signals::take_orders() : SIGINT);
  if (!is_detached_) interruption_.begin();
}

void Target::enter(std::unique_ptr<KernelStop> stop, StopNews news) {
  stop_ = std::move(stop);
  if (stop_->resume_after_repeat()) return kernel_resumed();
  state_ = State::kInKernel;
  interruption_.note_kernel_stop(!is_diagnosed());
  StopNews& told = news_.emplace(std::move(news));
  told.location = stop_->announcement();
  const bool has_failed = stop_cause() != StopCause::kRequested && stop_cause() != StopCause::kIdle;
  if (has_failed && !shared_.settings.capture_file.empty()) {
    try {
      told.location += save_launch(shared_, *stop_, shared_.settings.capture_file) + "\n";
      shared_.settings.capture_file.clear();
    } catch (const Error& error) {
      told.location += fmt::format("*** --capture has saved nothing: {}\n", error.what());
    }
  }
  const std::optional<Finding>& finding = stop_->finding();
  if (!finding || stop_cause() != StopCause::kFailedCheck || told.is_revisit) return;
  if (program_.batch) told.commands = {"backtrace", "locals"};
  if (!program_.report.empty()) report(finding_as_json(shared_, *stop_, *finding));
}

void Target::report(Json entry) {
  if (is_child()) entry["process"] = {{"number", rank()}, {"pid", link_.program().pid()}};
  add_to_report(shared_, std::move(entry), program_.report);
}

void Target::enter(std::optional<Diagnosis> diagnosis) {
  if (!diagnosis) return;
  launches_.catch_up();
  if (diagnosis->kind == StopCause::kFault)
    diagnosis->advice = advise_on_fault(shared_, program_, *diagnosis);
  if (!program_.report.empty()) report(diagnosis_as_json(shared_, *diagnosis));
  enter(std::make_unique<NativeStop>(shared_, link_, std::move(*diagnosis)), {});
  if (stop_cause() == StopCause::kFault && stop_->on_gpu()) faults_.note_gpu_fault_seen();
}

void Target::attach_at_stop() {
  if (!is_diagnosed()) debugger_.attach(stop_->launch().device);
}

void Target::resume_kernel(Motion motion, int line) {
  if (!program_.core.empty()) fail("A core dump cannot be run; `quit` closes it");
  const bool is_step = motion != Motion::kContinue && motion != Motion::kSkip && motion != Motion::kDetach;
  if (is_step && stop_->is_in_past()) return travel({Travel::Kind::kForward, motion, line});
  try {
    if (stop_->lacks_probes_for(motion)) return travel({Travel::Kind::kResume, motion, line});
  } catch (const Error& error) {
    shared_.console.notice(
        fmt::format("{}. So this run stops only at the breakpoints that it began with.", error.what()));
  }
  stop_->resume(motion, line);
  kernel_resumed();
}

void Target::travel(Travel travel) {
  const std::optional<std::string> place = stop_->travel(std::move(travel));
  if (!place) return kernel_resumed();
  if (!place->empty()) news_ = StopNews{.is_revisit = true, .location = *place};
}

void Target::kernel_resumed() {
  const bool on_gpu = stop_ && stop_->on_gpu();
  const bool was_diagnosed = is_diagnosed();
  const bool was_fault = stop_cause() == StopCause::kFault;
  if (on_gpu && was_fault && !program_.inspects()) {
    shared_.console.notice("A program cannot go on after a CUDA fault, so pkdb ends it.");
    return quit(kExitFault);
  }
  stop_.reset();
  state_ = State::kRunning;
  hangs_.restart();
  was_diagnosed ? leave_diagnosis(was_fault, on_gpu) : debugger_.release();
  for (supervisor::Event& event : std::exchange(deferred_, {})) dispatch(std::move(event));
}

void Target::leave_diagnosis(bool was_fault, bool on_gpu) {
  if (launches_.armed() != nullptr && (was_fault ? !on_gpu : is_detached_)) launches_.armed()->disarm();
  if (was_fault && !on_gpu) faults_.release_threads();
  try {
    debugger_.detach();
  } catch (const Error&) {
    // After most exceptions cuda-gdb kills the program, even as it lets go.
    if (!was_fault || !on_gpu) throw;
    shared_.console.notice("A process cannot go on after this CUDA fault, so cuda-gdb has ended it.");
  }
}

void Target::detach() {
  if (program_.inspects()) return kill();
  shared_.settings.hang_timeout = 0;
  is_detached_ = true;
  link_.request(supervisor::Watch{.ours_to_end = false});
  if (state_ == State::kInKernel) return resume_kernel(Motion::kDetach);
  debugger_.release();
  if (state_ == State::kRunning) return run_on();
  link_.tell_agent(questions::Command{.action = orders::Action::kDetach});
  state_ = State::kRunning;
}

}  // namespace pkdb
