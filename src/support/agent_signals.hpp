// The signals by which pkdb reaches its agent. They are real-time ones, so that the program's own handlers of
// the usual signals hear nothing that the user has not sent. Python takes the numbers from pkdb._core.
#pragma once

#include <csignal>

namespace pkdb::agent_signals {

// SIGRTMAX - 2 and SIGRTMAX - 3 are faulthandler's.

// Python's main thread asks the engine for its orders.
inline int take_orders() {
  return SIGRTMAX - 4;
}

// Python's main thread unwinds the program, as after `quit`.
inline int quit() {
  return SIGRTMAX - 5;
}

// The same, with the status of a fault.
inline int quit_at_fault() {
  return SIGRTMAX - 6;
}

// For a thread that is stuck in native code: see python/rescue.cpp.
inline int rescue() {
  return SIGRTMAX - 7;
}

// The thread says whether it is inside the CUDA driver: see python/driver_wait.cpp.
inline int ask_if_in_driver() {
  return SIGRTMAX - 8;
}

// The thread, which is in a launch, copies the program: see python/program_copy.cpp.
inline int copy_program() {
  return SIGRTMAX - 9;
}

// The thread records the call that it is in: see python/native_calls.hpp.
inline int record_call() {
  return SIGRTMAX - 10;
}

}  // namespace pkdb::agent_signals
