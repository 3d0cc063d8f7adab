// The supervisor's native debugger: its coming and going, and what is asked of it.
#include <fcntl.h>
#include <unistd.h>

#include "supervisor/supervisor.hpp"
#include "support/text.hpp"
#include "transport/cuda_survey.hpp"

namespace pkdb {

void Supervisor::watch_debugger() {
  if (!debugger_) return;
  try {
    if (const std::optional<Halt> halt = debugger_->poll()) {
      pass_on_agent_messages();  // What the agent said before the stop must arrive before it.
      engine_.send(supervisor::Frozen{.by_gpu_exception = halt == Halt::kGpuException});
    }
    if (debugger_->program_ended()) debugger_.reset();
  } catch (const Error& error) {
    lose_debugger(error.what());
  }
}

// Ends a debugger that has not detached, and clears away what it has left in the program.
void Supervisor::abandon_debugger() {
  loader_.restore();  // Also beforehand, since the end of a debugger that hangs sets the program going.
  debugger_.reset();
  loader_.restore();
  reporter_.heartbeat().release();
  // A debugger that dies while it stops threads can leave one of its own SIGSTOPs behind.
  signal_program(SIGCONT);
}

void Supervisor::lose_debugger(const std::string& why) {
  abandon_debugger();
  engine_.send(supervisor::DebuggerDied{why});
}

// For a debugger that must come or go now. A load that takes longer is a risk that has to be run.
void Supervisor::hold_python() {
  constexpr int kTries = 10;
  Heartbeat& heartbeat = reporter_.heartbeat();
  if (heartbeat.is_holding() || (debugger_ && debugger_->frozen())) return;
  for (int tries = 0; tries < kTries && heartbeat.hold(false) == Heartbeat::Hazard::kLoading; ++tries) {
    // The load may be standing at the debugger's own trap, or the program at a stop.
    if (debugger_) watch_debugger();
    if (debugger_ && debugger_->frozen()) return;
    heartbeat.release();  // or at an initialiser that wants the GIL
  }
}

Debugger& Supervisor::frozen_debugger() {
  if (!debugger_ || !debugger_->frozen()) fail("no native debugger holds the program");
  return *debugger_;
}

supervisor::Attached Supervisor::answer(const supervisor::Attach& request) {
  const Device device = request.device;
  if (debugger_ && (device == Device::kCpu || debugger_->backend().device() == device)) return {};
  DebuggerChoice choice = choose_debugger(device);
  if (debugger_) answer(supervisor::Detach{});  // A process has one tracer at most.
  // A program that is frozen cannot be copied.
  if (has_prompt_ && parked_launch() == nullptr) copy_program(0);
  hold_python();
  // A driver that is blocked behind a kernel may never finish its part of attaching.
  const auto give_up_at = std::make_shared<Deadline>();
  if (request.patience) *give_up_at = after(std::chrono::seconds(*request.patience));
  const auto abandoned = [this, give_up_at] {
    return passed(*give_up_at) || ((ours_to_end_ && has_hung_up(engine_.fd())) || !process_alive(pid_));
  };
  const std::vector<std::string> commands = Debugger::start_commands(*choice.backend, pid_);
  loader_ = LoaderCode(pid_);
  try {
    debugger_.emplace(MiSession(start_mi_debugger(choice.program, commands, choice.repair), abandoned),
                      std::move(choice.backend), pid_);
  } catch (const DebuggerLost&) {
    abandon_debugger();
    if (!passed(*give_up_at)) throw;
    return {.stuck = true};
  }
  give_up_at->reset();
  return {.debugger = choice.program};
}

Done Supervisor::answer(const supervisor::Detach& request) {
  copy_.end();
  if (debugger_ && request.by_force) {
    debugger_->mi().kill();
    abandon_debugger();
  }
  if (debugger_) hold_python();
  if (debugger_) debugger_->detach();
  debugger_.reset();
  reporter_.heartbeat().release();
  return {};
}

supervisor::WhetherParked Supervisor::answer(const supervisor::Freeze& request) {
  is_frozen_briefly_ = request.briefly;
  const bool is_frozen = debugger_ && debugger_->freeze();
  pass_on_agent_messages();
  watch_launches();
  if (!is_frozen) fail("the program has ended");
  return {parked_launch() != nullptr};
}

Done Supervisor::answer(supervisor::Resume) {
  reporter_.heartbeat().release();
  if (debugger_) debugger_->resume();
  return {};
}

Done Supervisor::answer(const native::FocusHostThread& request) {
  frozen_debugger().select_host_thread(request.thread);
  return {};
}

Done Supervisor::answer(const native::FocusKernel& request) {
  frozen_debugger().backend().enter_device(frozen_debugger().mi(), request);
  return {};
}

Done Supervisor::answer(const native::FocusGpuThread& request) {
  frozen_debugger().backend().focus(frozen_debugger().mi(), request);
  return {};
}

native::Sent Supervisor::answer(const native::Send& request) {
  Debugger& debugger = frozen_debugger();
  debugger.load_symbols(request.library);
  const MiReply reply =
      debugger.mi().attempt(request.console ? MiSession::console(request.command) : request.command);
  // A console command may have set the program going in spite of the engine's check.
  const bool running = reply.raw.starts_with("^running");
  if (running) {
    debugger.note_running();
    reporter_.heartbeat().release();
  }
  return {reply.console, reply.raw, running};
}

native::Stacks Supervisor::answer(const native::ReadStacks& request) {
  Debugger& debugger = frozen_debugger();
  for (const std::string& library : request.libraries) debugger.load_symbols(library);
  return {debugger.host_stacks()};
}

Done Supervisor::answer(const supervisor::OpenCore& request) {
  const std::string& path = request.file;
  DebuggerChoice choice = choose_debugger(Device::kCuda);
  // cuda-gdb's releases differ in how a name with spaces must be written.
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_errno("cannot read " + path);
  try {
    MiSession mi(start_mi_debugger(choice.program, choice.backend->before_attach(0), choice.repair));
    debugger_.emplace(std::move(mi), std::move(choice.backend),
                      fmt::format("/proc/{}/fd/{}", getpid(), file.get()));
  } catch (const Error& error) {
    fail("cuda-gdb cannot read {}, which is damaged or from a newer driver ({})", path, trim(error.what()));
  }
  return {};
}

native::Survey Supervisor::answer(const native::SurveyGpu& request) {
  return survey_cuda(frozen_debugger().mi(), request.threads);
}

native::Code Supervisor::answer(const native::LocateCode& request) {
  return locate_cuda_code(frozen_debugger().mi(), request.address);
}

native::ThreadState Supervisor::answer(const native::InspectThread& request) {
  return inspect_cuda_thread(frozen_debugger().mi(), request);
}

}  // namespace pkdb
