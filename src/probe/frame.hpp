// The Python-level stack that a debug variant keeps beside the native one. It holds each variable's address,
// so the compiler must keep the variable current at every probe, however much it optimises.
#pragma once

#include "probe/platform.hpp"

namespace pkdb::probe {

// `address` is that of the scalar, or of the words that Kind describes.
struct Slot {
  void* address;
  Variable variable;
};

// One call of the kernel's body.
struct Iteration {
  volatile Control* control;  // null: this launch is not being debugged
  volatile uint16_t* where;
  uint64_t number;
  Position position;
  uint32_t team_size;
  bool early;  // a scan's pass before the final one
  uint8_t holds_outlasted;
  uint8_t alert;  // in a checked variant: what it has to look out for
  uint16_t untracked_where;
};

struct FrameHead {
  FrameHead* caller;
  Iteration* iteration;
  Slot* slots;  // the first `live` are in scope; a later one hides an earlier one of the same name
  uint16_t function;
  uint16_t enclosing;  // for a nested function, the one round it; else kNoFunction
  uint16_t depth;
  uint16_t site;
  uint16_t live;
};

// The variable that `name` means in `frame`, captured ones included; null if it is not in scope.
PKDB_FUNCTION const Slot* find_variable(const FrameHead& frame, uint16_t name) {
  uint16_t function = frame.function;
  for (const FrameHead* scope = &frame; scope != nullptr && function != kNoFunction; scope = scope->caller) {
    if (scope->function != function) continue;
    for (uint32_t i = scope->live; i-- > 0;) {
      if (scope->slots[i].variable.name == name) return &scope->slots[i];
    }
    function = scope->enclosing;
  }
  return nullptr;
}

PKDB_INLINE volatile uint16_t* where_table(volatile Control& control) {
  return reinterpret_cast<volatile uint16_t*>(&control + 1);
}

PKDB_INLINE volatile uint32_t* finished_table(volatile Control& control) {
  return reinterpret_cast<volatile uint32_t*>(where_table(control) + control.orders.tracked_threads);
}

}  // namespace pkdb::probe
