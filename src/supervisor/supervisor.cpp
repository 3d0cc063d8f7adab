#include "supervisor/supervisor.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "support/agent_signals.hpp"
#include "support/launch_ring.hpp"
#include "support/text.hpp"

namespace pkdb {

using namespace std::chrono_literals;

void Supervisor::serve() {
  const bool had_agent = agent_.open();
  try {
    while (engine_.open()) {
      std::vector<int> fds = reporter_.fds();
      fds.insert(fds.end(), {engine_.fd(), agent_.fd(), debugger_ ? debugger_->fd() : -1});
      for (const MailboxLink& launch : launches_) fds.push_back(launch.fd());
      wait_readable(fds, had_agent && !agent_.open() && debugger_ ? after(100ms) : Deadline());
      pass_on_agent_messages();
      watch_reporter();
      while (const std::optional<Json> message = engine_.poll()) answer(*message);
      watch_launches();
      watch_debugger();
      // A debugger may miss the program's death, and then keeps its parent from hearing of it.
      if (had_agent && !agent_.open() && !process_alive(pid_)) debugger_.reset();
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "pkdb: the supervisor failed: {}\n", error.what());
  }
  clean_up();
}

void Supervisor::pass_on_agent_messages() {
  if (!agent_.open()) return;
  try {
    while (std::optional<Json> message = agent_.poll()) {
      engine_.send({{"type", "agent"}, {"message", std::move(*message)}});
    }
  } catch (const Error& error) {
    engine_.send(
        {{"type", "notice"}, {"text", std::string("The program's link is damaged: ") + error.what()}});
    agent_.close();
  }
  if (agent_.open()) return;
  engine_.send({{"type", "agent_gone"}});
}

void Supervisor::watch_debugger() {
  if (!debugger_) return;
  try {
    if (std::optional<Json> stop = debugger_->poll()) {
      pass_on_agent_messages();  // What the agent said before the stop must arrive before it.
      (*stop)["type"] = "frozen";
      engine_.send(*stop);
    }
    if (debugger_->program_ended()) debugger_.reset();
  } catch (const Error& error) {
    lose_debugger(error.what());
  }
}

// A request can fail on a killed program before its link has closed. The death is the news, not the failure.
bool Supervisor::notice_death() {
  if (!agent_.open() || pid_ == 0 || !process_dying(pid_)) return false;
  debugger_.reset();
  pass_on_agent_messages();
  if (agent_.open()) engine_.send({{"type", "agent_gone"}});
  agent_.close();
  return true;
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
  engine_.send({{"type", "debugger_lost"}, {"text", why}});
}

void Supervisor::answer(const Json& request) {
  static const std::map<std::string, Json (Supervisor::*)(const Json&), std::less<>> kHandlers = {
      {"watch", &Supervisor::watch},         {"attach", &Supervisor::attach},
      {"detach", &Supervisor::detach},       {"freeze", &Supervisor::freeze},
      {"resume", &Supervisor::resume},       {"read", &Supervisor::read},
      {"write", &Supervisor::write},         {"focus", &Supervisor::focus},
      {"send", &Supervisor::send},           {"stacks", &Supervisor::stacks},
      {"launches", &Supervisor::launches},   {"faults", &Supervisor::faults},
      {"heartbeat", &Supervisor::heartbeat}, {"python_stack", &Supervisor::python_stack},
      {"open_core", &Supervisor::open_core}, {"survey", &Supervisor::survey},
      {"locate", &Supervisor::locate},       {"inspect", &Supervisor::inspect},
      {"hold", &Supervisor::hold},           {"rescue", &Supervisor::rescue},
      {"in_driver", &Supervisor::in_driver}, {"write_orders", &Supervisor::write_orders},
      {"go_on", &Supervisor::go_on},
  };
  const std::string type = request.at("type");
  if (type == "agent") {
    Json message = request.at("message");
    if (!std::exchange(has_greeted_, true)) introduce_reporter(message);
    agent_.send(message);
    return;
  }
  Json reply;
  try {
    const auto handler = kHandlers.find(type);
    if (handler == kHandlers.end()) fail("the supervisor has no request '{}'", type);
    reply = (this->*handler->second)(request);
  } catch (const DebuggerLost& error) {
    if (debugger_) lose_debugger(error.what());
    notice_death();
    reply = {{"error", error.what()}};
  } catch (const std::exception& error) {
    if (!debugger_) reporter_.heartbeat().release();
    reply = {{"error", notice_death() ? "the program has ended" : error.what()}};
  }
  reply["type"] = "reply";
  engine_.send(reply);
}

void Supervisor::signal_program(int number) const {
  if (pidfd_) {
    syscall(SYS_pidfd_send_signal, pidfd_.get(), number, nullptr, 0);
  } else if (process_alive(pid_)) {
    kill(pid_, number);
  }
}

// A program that has outlived its agent has no handler, and would die of the signal.
void Supervisor::signal_agent_thread(int64_t thread, int number) const {
  if (agent_.open()) syscall(SYS_tgkill, pid_, thread, number);
}

void Supervisor::clean_up() {
  launches_.clear();  // Their kernels go on.
  if (ours_to_end_) {
    // A frozen program cannot run its handlers. Any other gets a moment to save its work.
    if (!debugger_ || !debugger_->frozen()) {
      signal_program(SIGTERM);
      const Deadline deadline = after(1000ms);
      while (process_alive(pid_) && !passed(deadline)) wait_readable({}, after(10ms));
    }
    signal_program(SIGKILL);
  } else if (debugger_) {
    try {
      debugger_->detach();
    } catch (const Error&) {
      abandon_debugger();
    }
  }
  debugger_.reset();
}

Debugger& Supervisor::frozen_debugger() {
  if (!debugger_ || !debugger_->frozen()) fail("no native debugger holds the program");
  return *debugger_;
}

Json Supervisor::watch(const Json& request) {
  if (pid_ == 0) {
    pid_ = request.at("pid");
    pidfd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  }
  ours_to_end_ = request.at("ours_to_end");
  return {};
}

Json Supervisor::attach(const Json& request) {
  const std::string device = request.at("device");
  if (debugger_ && (device == "cpu" || debugger_->backend().device() == device)) return {};
  DebuggerChoice choice = choose_debugger(device);
  if (debugger_) detach(request);  // A process has one tracer at most.
  hold_python();
  // A driver that is blocked behind a kernel may never finish its part of attaching.
  const auto give_up_at = std::make_shared<Deadline>();
  if (request.contains("patience"))
    *give_up_at = after(std::chrono::seconds(request["patience"].get<int64_t>()));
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
    return {{"stuck", true}};
  }
  give_up_at->reset();
  return {{"attached", choice.program}};
}

Json Supervisor::detach(const Json& request) {
  if (debugger_ && request.value("by_force", false)) {
    debugger_->mi().kill();
    abandon_debugger();
  }
  if (debugger_) hold_python();
  if (debugger_) debugger_->detach();
  debugger_.reset();
  reporter_.heartbeat().release();
  return {};
}

Json Supervisor::freeze(const Json& request) {
  is_frozen_briefly_ = request.value("briefly", false);
  const std::optional<Json> stop = debugger_ ? debugger_->freeze() : std::nullopt;
  pass_on_agent_messages();
  watch_launches();
  if (!stop) fail("the program has ended");
  return {{"is_parked", parked_launch() != nullptr}};
}

Json Supervisor::resume(const Json& /*request*/) {
  reporter_.heartbeat().release();
  if (debugger_) debugger_->resume();
  return {};
}

Json Supervisor::focus(const Json& request) {
  Debugger& debugger = frozen_debugger();
  if (request.contains("native_thread"))
    return {{"found", debugger.select_host_thread(request["native_thread"])}};
  if (request.contains("control")) {
    const KernelClues clues{request.at("kernel"), request["control"]};
    return {{"found", debugger.backend().enter_device(debugger.mi(), clues)}};
  }
  debugger.backend().focus(debugger.mi(), {request.at("block"), request.at("thread")});
  return {{"found", true}};
}

Json Supervisor::send(const Json& request) {
  Debugger& debugger = frozen_debugger();
  debugger.load_symbols(request.value("library", ""));
  const std::string command = request.at("command");
  const MiReply reply =
      debugger.mi().attempt(request.value("console", false) ? MiSession::console(command) : command);
  // A console command may have set the program going in spite of the engine's check.
  const bool running = reply.raw.starts_with("^running");
  if (running) {
    debugger.note_running();
    reporter_.heartbeat().release();
  }
  return {{"console", reply.console}, {"result", reply.raw}, {"running", running}};
}

Json Supervisor::stacks(const Json& request) {
  Debugger& debugger = frozen_debugger();
  for (const Json& library : request.at("libraries")) debugger.load_symbols(library);
  return {{"stacks", debugger.host_stacks()}};
}

Json Supervisor::launches(const Json& request) {
  return {{"launches", ring_.empty() ? Json::array() : read_launches(ring_, request.at("most"))}};
}

Json Supervisor::rescue(const Json& request) {
  signal_agent_thread(request.value("thread", int64_t{pid_}), agent_signals::rescue());
  return {};
}

}  // namespace pkdb
