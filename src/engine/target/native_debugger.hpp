// The attachment of gdb, cuda-gdb or rocgdb, which the supervisor runs.
//
// A debug launch stops by parking (src/probe/mailbox.hpp), and needs none. One attaches only for a hang, a
// fault or `send`, and is detached as soon as the program goes on: attached, it slows every launch and
// thread's start, and its death would be a danger to the program.
#pragma once

#include "engine/shared_state.hpp"

namespace pkdb {

class NativeDebugger {
 public:
  NativeDebugger(SharedState& shared, TargetLink& link) : shared_(shared), link_(link) {}

  // Throws Error with the cause and the cure. False if it has not attached in time, and was ended.
  bool attach(Device device, std::optional<int64_t> seconds = std::nullopt);
  // Returns whether a kernel has parked by then.
  bool freeze() { return link_.request(supervisor::Freeze{}).is_parked; }
  void resume() { link_.request(supervisor::Resume{}); }

  // Detaches if it has attached.
  void release();
  // Also lets go of Python, which may have been held for an attach that failed.
  void detach();
  // Kills it. At a fault cuda-gdb must not get the chance to let go: it would kill the program, or after an
  // assert clear the error.
  void drop();
  void note_death() { is_attached_ = false; }

 private:
  SharedState& shared_;
  TargetLink& link_;
  bool is_attached_ = false;
};

}  // namespace pkdb
