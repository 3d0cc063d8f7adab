// The supervisor's part in diagnosing hangs and faults: what it can learn with no debugger.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "ring/launch_ring.hpp"
#include "supervisor/gpu_load.hpp"
#include "supervisor/python_dump.hpp"
#include "supervisor/supervisor.hpp"
#include "support/agent_signals.hpp"
#include "support/text.hpp"

namespace pkdb {

agent::Greeting Supervisor::with_reporter(agent::Greeting greeting) {
  has_prompt_ = !greeting.batch;
  greeting.reporter = reporter_.open();
  try {
    choose_debugger(Device::kCuda);
  } catch (const Error& error) {
    why_no_cuda_debugger_ = error.what();
  }
  return greeting;
}

void Supervisor::watch_reporter() {
  uses_cuda_ = uses_cuda_ || reporter_.heartbeat().has_started();
  if (!agent_.open()) reporter_.close();  // The engine has stopped listening.
  for (const reporter::Report& event : reporter_.poll(pid_)) {
    pass_on_agent_messages();
    // The program cannot go on, and need not outlive the cuda-gdb that is about to attach.
    if (is_any_of<reporter::GpuFault>(event) && !debugger_) reporter_.heartbeat().flush_files();
    engine_.send(event);
  }
}

supervisor::Ring Supervisor::answer(const supervisor::ReadRing& request) {
  return {read_launches(ring_, request.most)};
}

supervisor::HeldFaults Supervisor::answer(supervisor::ListFaults) {
  watch_reporter();
  return {reporter_.held()};
}

Done Supervisor::answer(supervisor::ReleaseFaults) {
  watch_reporter();
  reporter_.release();
  return {};
}

supervisor::Activity Supervisor::answer(supervisor::AskActivity) {
  // The heartbeat starts with the driver. Should pkdb have missed that, the driver's mappings show it.
  uses_cuda_ =
      uses_cuda_ || reporter_.heartbeat().has_started() ||
      ((ring_.empty() || access("/dev/nvidiactl", F_OK) == 0) &&
       read_file(fmt::format("/proc/{}/maps", pid_)).value_or("").find("/dev/nvidia") != std::string::npos);
  if (!uses_cuda_) return {};
  const std::vector<launches::RecordedLaunch> newest = read_launches(ring_, 1);
  return {.cuda = true,
          .beats = reporter_.heartbeat().beats(),
          .serial = newest.empty() ? 0 : newest[0].serial,
          .idle = gpus_known_idle(),
          .no_debugger = why_no_cuda_debugger_};
}

supervisor::WhetherHeld Supervisor::answer(const supervisor::HoldPython& request) {
  if (debugger_) return {supervisor::Hazard::kNone};
  const supervisor::Hazard hazard = reporter_.heartbeat().hold(request.needs_context);
  if (hazard != supervisor::Hazard::kNone) reporter_.heartbeat().release();
  return {hazard};
}

supervisor::WhetherInDriver Supervisor::answer(supervisor::AskInDriver) {
  std::map<int64_t, bool>& answers = reporter_.threads_in_driver();
  answers.clear();
  std::error_code has_ended;
  for (const auto& task :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid_), has_ended)) {
    const int64_t thread = parse_integer(task.path().filename().string()).value_or(0);
    // The driver's own threads are always inside it.
    if (thread == pid_ || !read_file(task.path() / "comm").value_or("").starts_with("cuda"))
      signal_agent_thread(thread, agent_signals::ask_if_in_driver());
  }
  const auto any = [&] { return std::ranges::any_of(answers, [](const auto& each) { return each.second; }); };
  for (const Deadline deadline = after(std::chrono::seconds(2)); !any() && !passed(deadline);
       watch_reporter())
    wait_readable(reporter_.fds(), deadline);
  // The driver's system calls are among the few that a signal cannot break into.
  return {any() || !answers.contains(pid_)};
}

questions::Frames Supervisor::answer(supervisor::PythonStack) {
  if (debugger_ && debugger_->frozen()) return {};
  const std::vector<launches::HostFrame> frames = reporter_.heartbeat().python_stack();
  return {frames.empty() ? dump_python_stack(pid_) : frames};
}

}  // namespace pkdb
