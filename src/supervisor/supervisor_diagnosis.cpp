// The supervisor's part in diagnosing hangs and faults. docs/protocols.md describes the requests.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "supervisor/gpu_load.hpp"
#include "supervisor/python_dump.hpp"
#include "supervisor/supervisor.hpp"
#include "support/agent_signals.hpp"
#include "support/launch_ring.hpp"
#include "support/text.hpp"
#include "transport/cuda_survey.hpp"

namespace pkdb {

void Supervisor::introduce_reporter(Json& greeting) {
  greeting["reporter"] = reporter_.open();
  try {
    greeting["cuda_debugger"] = choose_debugger("cuda").program;
  } catch (const Error& error) {
    greeting["cuda_debugger"] = nullptr;
    why_no_cuda_debugger_ = error.what();
  }
}

void Supervisor::watch_reporter() {
  uses_cuda_ = uses_cuda_ || reporter_.heartbeat().has_started();
  if (!agent_.open()) reporter_.close();  // The engine has stopped listening.
  for (const Json& event : reporter_.poll(pid_)) {
    pass_on_agent_messages();
    engine_.send(event);
  }
}

Json Supervisor::faults(const Json& request) {
  watch_reporter();
  if (request.value("release", false)) reporter_.release();
  return {{"faults", reporter_.held()}};
}

Json Supervisor::heartbeat(const Json& /*request*/) {
  // The heartbeat starts with the driver. Should pkdb have missed that, the driver's mappings show it.
  uses_cuda_ =
      uses_cuda_ || reporter_.heartbeat().has_started() ||
      ((ring_.empty() || access("/dev/nvidiactl", F_OK) == 0) &&
       read_file(fmt::format("/proc/{}/maps", pid_)).value_or("").find("/dev/nvidia") != std::string::npos);
  if (!uses_cuda_) return {{"cuda", false}};
  const Json newest = launches({{"most", 1}})["launches"];
  return {{"cuda", true},
          {"beats", reporter_.heartbeat().beats()},
          {"serial", newest.empty() ? Json(0) : newest[0]["serial"]},
          {"idle", gpus_known_idle()},
          {"no_debugger", why_no_cuda_debugger_}};
}

Json Supervisor::hold(const Json& request) {
  if (debugger_) return {};
  const Heartbeat::Hazard hazard = reporter_.heartbeat().hold(request.at("needs_context"));
  if (hazard == Heartbeat::Hazard::kNone) return {};
  reporter_.heartbeat().release();
  return {{"hazard", hazard == Heartbeat::Hazard::kLoading     ? "loading"
                     : hazard == Heartbeat::Hazard::kNoContext ? "no context"
                                                               : "ending"}};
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

Json Supervisor::in_driver(const Json& /*request*/) {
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
  return {{"in_driver", any() || !answers.contains(pid_)}};
}

Json Supervisor::python_stack(const Json& /*request*/) {
  if (debugger_ && debugger_->frozen()) return {{"frames", Json::array()}};
  const Json frames = reporter_.heartbeat().python_stack();
  return {{"frames", frames.empty() ? dump_python_stack(pid_) : frames}};
}

Json Supervisor::open_core(const Json& request) {
  const std::string path = request.at("file");
  DebuggerChoice choice = choose_debugger("cuda");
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

Json Supervisor::survey(const Json& request) {
  return survey_cuda(frozen_debugger().mi(), request.at("threads"));
}

Json Supervisor::locate(const Json& request) {
  return locate_cuda_code(frozen_debugger().mi(), request.at("address"));
}

Json Supervisor::inspect(const Json& request) {
  return inspect_cuda_thread(frozen_debugger().mi(), request);
}

}  // namespace pkdb
