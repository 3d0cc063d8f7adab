#include "supervisor/supervisor.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "support/agent_signals.hpp"

namespace pkdb {

using namespace std::chrono_literals;

Supervisor::Supervisor(Link engine, Link agent, const Fd& ring, bool is_guest)
    : engine_(std::move(engine)), agent_(std::move(agent)), is_guest_(is_guest) {
  void* const memory = mmap(nullptr, kRingFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring.get(), 0);
  if (memory == MAP_FAILED) return;
  ring_ = {static_cast<char*>(memory), kLaunchRingBytes};
  board_.emplace(static_cast<char*>(memory) + kLaunchRingBytes);
}

void Supervisor::serve() {
  const bool had_agent = agent_.open();
  try {
    while (engine_.open()) {
      std::vector<int> fds = reporter_.fds();
      fds.insert(fds.end(), {engine_.fd(), agent_.fd(), debugger_ ? debugger_->fd() : -1});
      for (const MailboxLink& launch : launches_) fds.push_back(launch.fd());
      if (door_) door_->add_fds(fds);
      // Nobody else waits for a guest, and a child of its may keep its link open.
      const int guests_end = is_guest_ && agent_.open() ? pidfd_.get() : -1;
      fds.push_back(guests_end);
      const Deadline look = descendants_ && agent_.open() ? descendants_->next_look() : Deadline();
      const bool awaits_death = had_agent && !agent_.open() && debugger_;
      wait_readable(fds, awaits_death ? after(100ms) : earlier(look, copy_.expiry()));
      if (door_) door_->attend();
      if (passed(look)) watch_descendants();
      pass_on_agent_messages();
      if (guests_end >= 0 && wait_readable({guests_end}, Clock::now())) notice_death();
      watch_reporter();
      while (const std::optional<Json> message = engine_.poll()) {
        // All that the agent said before a request comes before its reply. Once the program has died, the
        // engine takes a reply to mean that it has heard the last of it.
        pass_on_agent_messages();
        handle(*message);
      }
      watch_launches();
      watch_debugger();
      copy_.expire();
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
      if (agent::Hello::matches(*message)) awaits_greeting_ = true;
      if (!hear_of_children(*message)) engine_.send(supervisor::Relayed{std::move(*message)});
    }
  } catch (const Error& error) {
    engine_.send(supervisor::Notice{std::string("The program's link is damaged: ") + error.what()});
    agent_.close();
  }
  if (!agent_.open()) report_agent_gone();
}

void Supervisor::report_agent_gone() {
  await_orphans();
  if (door_) door_->close();
  // A rank's launcher may end this process before the engine has asked.
  engine_.send(supervisor::LastBoard{answer(supervisor::HearBoard{})});
  engine_.send(supervisor::AgentGone{});
}

// A request can fail on a killed program before its link has closed. The death is the news, not the failure.
bool Supervisor::notice_death() {
  if (!agent_.open() || pid_ == 0 || !process_dying(pid_)) return false;
  debugger_.reset();
  pass_on_agent_messages();
  if (agent_.open()) report_agent_gone();
  agent_.close();
  return true;
}

void Supervisor::handle(const Json& message) {
  if (supervisor::Relayed::matches(message)) {
    const Json for_agent = message.get<supervisor::Relayed>().message;
    const bool is_greeting = std::exchange(awaits_greeting_, false);
    return agent_.send(is_greeting ? as_reply(with_reporter(for_agent.get<agent::Greeting>())) : for_agent);
  }
  try {
    engine_.send(match(message.get<supervisor::Request>(), [this]<class Request>(const Request& request) {
      const typename Request::Reply reply = answer(request);
      return as_reply(reply);
    }));
  } catch (const DebuggerLost& error) {
    if (debugger_) lose_debugger(error.what());
    notice_death();
    engine_.send(as_failure(error.what()));
  } catch (const std::exception& error) {
    if (!debugger_) reporter_.heartbeat().release();
    engine_.send(as_failure(notice_death() ? "the program has ended" : error.what()));
  }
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
  copy_.end();
  if (door_) door_->close();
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
  if (!is_guest_ || !agent_.open()) return;
  // Its launches may cost no message, so it would not learn that they are checked for nobody.
  agent_.close();
  answer(supervisor::Signal{agent_signals::take_orders()});
}

Done Supervisor::answer(const supervisor::Signal& request) {
  // After an exec there is no handler, and the agent's signals would kill.
  if (request.number < SIGRTMIN || process_catches(pid_, request.number)) signal_program(request.number);
  return {};
}

Done Supervisor::answer(const supervisor::Watch& request) {
  if (pid_ == 0) {
    pid_ = request.pid;
    pidfd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  }
  ours_to_end_ = request.ours_to_end;
  return {};
}

Done Supervisor::answer(const supervisor::Rescue& request) {
  signal_agent_thread(request.thread.value_or(pid_), agent_signals::rescue());
  return {};
}

}  // namespace pkdb
