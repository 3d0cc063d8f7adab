// The supervisor's part in reaching the host's objects and the GPU's memory for an expression.
#include "ring/launch_ring.hpp"
#include "supervisor/supervisor.hpp"
#include "support/agent_signals.hpp"

namespace pkdb {

using namespace std::chrono_literals;

bool Supervisor::copy_program(int64_t thread) {
  constexpr size_t kRecentLaunches = 64;
  Heartbeat& heartbeat = reporter_.heartbeat();
  for (const launches::RecordedLaunch& launch : read_launches(ring_, thread == 0 ? kRecentLaunches : 0)) {
    if (launch.running && thread == 0 && !heartbeat.has_gil()) thread = launch.thread;
  }
  copy_.end();
  watch_reporter();
  reporter_.on_copying = [this](Link link) { copy_.begin(std::move(link)); };
  // The first is for the GIL to come, and the second for a large program to be copied.
  const Deadline to_begin = after(1s);
  const Deadline to_end = after(15s);
  const auto can_wait = [&] { return !passed(copy_ ? to_end : to_begin) && agent_.open(); };
  while (!copy_ && can_wait() && (thread != 0 || heartbeat.ask_for_copy())) {
    if (thread != 0) signal_agent_thread(thread, agent_signals::copy_program());
    for (reporter_.has_copied = false; !reporter_.has_copied && can_wait(); watch_reporter()) {
      std::vector<int> fds = reporter_.fds();
      fds.push_back(debugger_ ? debugger_->fd() : -1);
      wait_readable(fds, after(100ms));
      watch_debugger();
    }
  }
  reporter_.on_copying = nullptr;
  return static_cast<bool>(copy_);
}

copies::Opened Supervisor::answer(const copies::Open& request) {
  thaw();
  const bool is_frozen = debugger_ && debugger_->frozen();
  if (const std::optional<copies::Opened> opened = copy_.open(request, is_frozen)) return *opened;
  if (ring_.empty()) fail("pkdb did not start the program");
  if (is_frozen) fail("Python could not be reached before the debugger attached");
  if (request.thread != 0 && parked_launch() == nullptr) fail("the kernel has not stopped");
  if (!copy_program(request.thread)) fail("a thread of the program's does not let go of the GIL");
  return copy_.open(request, false).value_or(copies::Opened{});
}

copies::Heard Supervisor::answer(const copies::Tell& request) {
  return copy_.tell(request);
}

copies::Shared Supervisor::answer(const copies::Share& request) {
  thaw();
  if (debugger_ && debugger_->frozen()) return {};
  return reporter_.heartbeat().share(request.address);
}

}  // namespace pkdb
