// The supervisor: the one process that may trace the program, and the one that cleans up.
//
// It sits between the engine and the agent, passes their messages on, and reaches the stopped program for
// the engine: through a launch's mailbox, or a native debugger. It is a process of its own so that it
// outlives a pkdb that is killed. When the engine's link closes, for whatever reason, it ends the debugger,
// and ends the program too unless that was not pkdb's to end. When the debugger dies, the program runs on and
// the engine is told.
#pragma once

#include <list>
#include <optional>
#include <string_view>

#include "supervisor/loader_code.hpp"
#include "supervisor/reporter_socket.hpp"
#include "support/link.hpp"
#include "transport/debugger.hpp"
#include "transport/mailbox_link.hpp"

namespace pkdb {

class Supervisor {
 public:
  // `ring` is the launch ring; empty, like `agent`, where pkdb did not start the program.
  Supervisor(Link engine, Link agent, std::string_view ring)
      : engine_(std::move(engine)), agent_(std::move(agent)), ring_(ring) {}

  // Returns once the engine has gone and nothing is left behind.
  void serve();

 private:
  void pass_on_agent_messages();
  void watch_debugger();
  void answer(const Json& request);
  bool notice_death();
  void abandon_debugger();
  void lose_debugger(const std::string& why);
  void signal_program(int number) const;
  void signal_agent_thread(int64_t thread, int number) const;
  void clean_up();
  Debugger& frozen_debugger();

  // One for each request; docs/protocols.md describes them.
  Json watch(const Json& request);
  Json attach(const Json& request);
  Json detach(const Json& request);
  Json freeze(const Json& request);
  Json resume(const Json& request);
  Json focus(const Json& request);
  Json send(const Json& request);
  Json stacks(const Json& request);
  Json launches(const Json& request);
  Json rescue(const Json& request);

  // supervisor_memory.cpp
  void watch_launches();
  void attend_while_waiting();
  MailboxLink* parked_launch();
  void thaw();
  Transport* transport(MailboxLink* launch);
  Json read(const Json& request);
  Json write(const Json& request);
  Json write_orders(const Json& request);
  Json go_on(const Json& request);

  // supervisor_diagnosis.cpp
  void introduce_reporter(Json& greeting);
  void watch_reporter();
  void hold_python();
  Json faults(const Json& request);
  Json heartbeat(const Json& request);
  Json hold(const Json& request);
  Json in_driver(const Json& request);
  Json python_stack(const Json& request);
  Json open_core(const Json& request);
  Json survey(const Json& request);
  Json locate(const Json& request);
  Json inspect(const Json& request);

  Link engine_;
  Link agent_;
  std::string_view ring_;
  pid_t pid_ = 0;
  Fd pidfd_;  // so that no later owner of the pid is signalled
  bool ours_to_end_ = false;
  std::optional<Debugger> debugger_;
  LoaderCode loader_;
  bool is_frozen_briefly_ = false;   // for `send` beside a parked kernel
  std::list<MailboxLink> launches_;  // outer code first
  ReporterSocket reporter_;
  bool has_greeted_ = false;
  bool uses_cuda_ = false;
  std::string why_no_cuda_debugger_;
};

}  // namespace pkdb
