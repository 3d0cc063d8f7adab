// What the request handlers share: the session, and what the editor has been told about it.
//
// Each target is one of the editor's threads for the whole run, and in a kernel that thread is the focus. At
// a kernel stop of a single program the other threads are listed too, those of a GPU in groups. Ranks stop
// one by one, as threads do in an editor, so there is no `rank_wait`. So do child processes, which are
// threads from their first launch to their end.
#pragma once

#include "dap/editor_console.hpp"
#include "engine/session.hpp"

namespace pkdb::dap {

// A breakpoint as the editor asked for it.
struct Wish {
  int id = 0;         // the editor's
  int engine_id = 0;  // 0 until it is in the engine's table
  std::string list;   // the request that replaces it: a source's path, kFunctionList or kDataList
  Arguments asked;
  int64_t period = 0;  // for a hit condition: stop every so many hits; -1: once only
  Json told;
};

inline constexpr const char* kFunctionList = "<functions>";
inline constexpr const char* kDataList = "<data>";

// What a frame's id or a variablesReference stands for, until its target moves.
struct Handle {
  uint64_t rank = 0;
  std::optional<uint32_t> thread;  // of a kernel, if not the focus
  size_t frame = 0;
  evaluator::Inspect subject;                   // a frame has neither its `names` nor its `expression`
  std::map<std::string, std::string> children;  // their expressions, by the names shown
};

// A child's thread has this id plus its number. The ranks' come first, and then the groups'.
inline constexpr int kChildThreads = 100'000;

// A thread other than a target's own.
struct ThreadGroup {
  std::string name;
  std::optional<uint32_t> member;  // one whose frames can be shown
};

enum class Step { kNone, kIn, kOver, kOut };

// A target, as the editor sees it.
struct View {
  bool stopped = false;
  bool ended = false;
  bool is_child = false;  // and the editor has been told that it has started
  Step step = Step::kNone;
  size_t goal_depth = 0;   // the step is over once the stack is no deeper
  bool is_astray = false;  // a log point has cut the step short
  Deadline pause_by;       // after that it counts as stopped, though it is blocked
  Json exception;          // the answer to exceptionInfo
};

struct Adapter {
  explicit Adapter(Installation where) : installation(std::move(where)) {}

  // Throws Error before launch or attach, and after the program's end.
  Session& running_session();
  // The target of a thread's id.
  Target& target_of(int thread_id);
  int thread_of(const Target& target);
  // Null for a target's own thread.
  const ThreadGroup* group_of(int thread_id);
  View& view_of(const Target& target) { return views[target.rank()]; }
  Target& target_of(const Handle& handle) { return running_session().targets().rank(handle.rank); }
  int add_handle(Handle handle);
  Handle& handle(int id);
  // The editor's threads, frames and variables of this target no longer hold.
  void forget_stop(Target& target);

  Installation installation;
  Connection connection;
  EditorConsole console{connection};
  std::unique_ptr<Session> session;
  std::unique_ptr<Evaluator> early_evaluator;  // checks breakpoints that come before the launch

  int first_line = 1;
  int first_column = 1;
  bool configured = false;
  bool stops_on_entry = false;
  bool stops_on_uncaught = true;
  bool runs_undebugged = false;
  bool told_of_end = false;
  bool finished = false;
  std::vector<std::pair<std::string, Json>> events_after_response;

  std::vector<Wish> wishes;
  int last_wish = 0;
  std::map<uint64_t, View> views;
  std::map<int, Handle> handles;
  int last_handle = 0;
  int console_frame = 0;            // the id that came with the console's last line
  std::vector<ThreadGroup> groups;  // their ids follow the program's
};

// A handler returns its response's body, or throws Error.
using Handlers = std::map<std::string, Json (*)(Adapter&, const Arguments&)>;
Handlers lifecycle_requests();
Handlers breakpoint_requests();
Handlers motion_requests();
Handlers stack_requests();
Handlers value_requests();

// breakpoint_requests.cpp: puts the wishes that came before the launch into the engine's table.
void place_early_wishes(Adapter& adapter);

// stops.cpp
// Tells the editor what has become of the targets, or sends them on where it would not expect a stop.
void report_changes(Adapter& adapter);
// Has the editor read a kernel stop afresh, after its focus has moved.
void show_stop_again(Adapter& adapter, Target& target);
void make_step(Target& target, Step step);

// stack_requests.cpp
std::vector<Frame> frames_of(Target& target, std::optional<uint32_t> thread = std::nullopt);
std::vector<ThreadGroup> other_threads(KernelStop& stop);
void select_frame(Target& target, size_t frame);

// value_requests.cpp
// Asks whoever knows the handle's frame.
std::vector<evaluator::Row> inspect(Adapter& adapter, const Handle& handle, evaluator::Inspect request);
// Runs lines as typed at the prompt, for as long as the current target stays stopped. False if none ran.
bool run_queued_commands(Session& session);

}  // namespace pkdb::dap
