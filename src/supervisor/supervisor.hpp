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

#include "ring/launch_ring.hpp"
#include "supervisor/descendants.hpp"
#include "supervisor/door.hpp"
#include "supervisor/loader_code.hpp"
#include "supervisor/program_copy.hpp"
#include "supervisor/reporter_socket.hpp"
#include "support/link.hpp"
#include "transport/debugger.hpp"
#include "transport/mailbox_link.hpp"

namespace pkdb {

class Supervisor {
 public:
  // `ring` is the launch ring's file; closed, like `agent`, for a process that has no agent. A guest is a
  // process that has joined the run, and may outlive it.
  Supervisor(Link engine, Link agent, const Fd& ring, bool is_guest);

  // Returns once the engine has gone and nothing is left behind.
  void serve();

 private:
  void pass_on_agent_messages();
  void handle(const Json& message);
  void report_agent_gone();
  bool notice_death();
  void signal_program(int number) const;
  void signal_agent_thread(int64_t thread, int number) const;
  void clean_up();

  Done answer(const supervisor::Watch& request);
  Done answer(const supervisor::Rescue& request);
  Done answer(const supervisor::Signal& request);

  // supervisor_children.cpp
  // Returns whether the agent's message was for the supervisor alone.
  bool hear_of_children(const Json& message);
  void watch_descendants();
  void await_orphans();
  void report_unchecked(const std::string& what, const std::string& detail);
  Done answer(const supervisor::AdmitChildren& request);

  // supervisor_debugger.cpp
  void watch_debugger();
  void abandon_debugger();
  void lose_debugger(const std::string& why);
  void hold_python();
  Debugger& frozen_debugger();
  supervisor::Attached answer(const supervisor::Attach& request);
  Done answer(const supervisor::OpenCore& request);
  Done answer(const supervisor::Detach& request);
  supervisor::WhetherParked answer(const supervisor::Freeze& request);
  Done answer(supervisor::Resume);
  Done answer(const native::FocusHostThread& request);
  Done answer(const native::FocusKernel& request);
  Done answer(const native::FocusGpuThread& request);
  native::Sent answer(const native::Send& request);
  native::Stacks answer(const native::ReadStacks& request);
  native::Survey answer(const native::SurveyGpu& request);
  native::Code answer(const native::LocateCode& request);
  native::ThreadState answer(const native::InspectThread& request);

  // supervisor_memory.cpp
  void watch_launches();
  void attend_while_waiting();
  MailboxLink* parked_launch();
  MailboxLink* served_launch(uint64_t orders);
  void thaw();
  Transport* transport(MailboxLink* launch);
  supervisor::Board answer(supervisor::HearBoard);
  BytesRead answer(const Read& request);
  Done answer(const Write& request);
  supervisor::Written answer(const supervisor::WriteOrders& request);
  Done answer(supervisor::GoOn);

  // supervisor_copy.cpp
  // By that thread; if it is 0, by any that can. False if the program does not begin to soon.
  bool copy_program(int64_t thread);
  copies::Opened answer(const copies::Open& request);
  copies::Heard answer(const copies::Tell& request);
  copies::Shared answer(const copies::Share& request);

  // supervisor_diagnosis.cpp
  agent::Greeting with_reporter(agent::Greeting greeting);
  void watch_reporter();
  supervisor::Ring answer(const supervisor::ReadRing& request);
  supervisor::HeldFaults answer(supervisor::ListFaults);
  Done answer(supervisor::ReleaseFaults);
  supervisor::Activity answer(supervisor::AskActivity);
  supervisor::WhetherHeld answer(const supervisor::HoldPython& request);
  supervisor::WhetherInDriver answer(supervisor::AskInDriver);
  questions::Frames answer(supervisor::PythonStack);

  Link engine_;
  Link agent_;
  std::string_view ring_;
  std::optional<LaunchBoard> board_;
  pid_t pid_ = 0;
  Fd pidfd_;  // so that no later owner of the pid is signalled
  bool is_guest_;
  bool ours_to_end_ = false;
  bool is_exiting_ = false;
  std::optional<Door> door_;
  std::optional<Debugger> debugger_;
  std::optional<Descendants> descendants_;  // while a check is set, until one is found
  LoaderCode loader_;
  bool is_frozen_briefly_ = false;   // for `send` beside a parked kernel
  std::list<MailboxLink> launches_;  // outer code first
  ReporterSocket reporter_;
  ProgramCopy copy_;
  bool has_prompt_ = false;
  bool awaits_greeting_ = false;
  bool uses_cuda_ = false;
  std::string why_no_cuda_debugger_;
};

}  // namespace pkdb
