// A launch of lowered.hpp's on the CPU: serial code that comes to one parallel loop after another.
//
// To the user each loop is as a launch is elsewhere: the first iteration to hit a breakpoint takes the focus.
// So the launch's thread gives the focus up at a loop, and takes it back afterwards. A step that would end
// within the loop follows its first iteration instead, and goes on after the loop once that is over.
#pragma once

#include <new>

#include "probe/lowered.hpp"

namespace pkdb::probe::lowered {

// One debug launch runs at a time.
struct HostLaunch {
  Thread serial;  // its own thread, as it was when the running loop began
  Loop loop;
  uint64_t loop_place;
  uint64_t iterations;  // of the loops so far
  bool has_lent_focus;
};

// What a thread was before it took a chunk of a loop.
struct Chunk {
  uint64_t is_inner;  // The loop lies within an iteration, and counts as part of that. The variant reads it.
  Thread before;
};

inline bool is_in_loop(const Thread& thread) {
  return thread.control != nullptr && thread.first != kSerialCode;
}

inline void publish_loop(HostLaunch& launch, const Loop& loop) {
  launch.loop = loop;
  const_cast<Loop&>(launch.serial.control->stop.loop) = loop;
}

inline void begin_launch(HostLaunch& launch, Thread& thread, Control* control, const uint64_t* table,
                         bool tests_numbers) {
  thread = {};
  thread.control = control;
  thread.table = table;
  thread.tests_numbers = tests_numbers;
  thread.first = kSerialCode;
  start_thread(thread, {});
  launch = {thread, {}, 0, 0, false};
  publish_loop(launch, {0, 0, 0, 1, 0});
}

// False if the loop lies within an iteration.
inline bool fork(HostLaunch& launch, Thread& thread, Frame& frame, uint64_t place, Loop loop) {
  thread.top = &frame;
  frame.place = place;
  if (is_in_loop(thread) || launch.loop_place != 0) return false;
  volatile Control& control = *thread.control;
  volatile Orders& orders = control.orders;
  launch.serial = thread;
  launch.loop_place = place;
  loop.first = launch.iterations;
  loop.threads = loop.threads < kMaxMembers ? loop.threads : kMaxMembers;
  launch.iterations += loop.extent;
  publish_loop(launch, loop);
  for (uint32_t member = 0; member < loop.threads; ++member)
    control.members[member].where = member < loop.extent ? kNotStarted : kIdle;

  if (!is_focus(thread.iteration) || loop.extent == 0) return true;
  uint32_t depth = 0;
  for (const Frame* each = frame.caller; each != nullptr; each = each->caller) ++depth;
  const Step step = orders.step;
  if ((step == Step::kNext || step == Step::kUntil) && depth <= orders.step_depth) {
    orders.focus_iteration = loop.first;
    orders.focus_thread = kAny;
  } else {
    orders.has_focus = false;
    launch.has_lent_focus = true;
    replace(control.stop.phase, kHolding, kFree);
  }
  return true;
}

inline void join(HostLaunch& launch, Thread& thread) {
  volatile Control& control = *thread.control;
  volatile Orders& orders = control.orders;
  if (launch.has_lent_focus || orders.focus_iteration - launch.loop.first < launch.loop.extent) {
    orders.has_focus = true;
    orders.focus_iteration = kSerialCode;
    orders.focus_thread = kAny;
    if (orders.step == Step::kSeek) orders.step = Step::kNext;
  }
  launch.has_lent_focus = false;
  launch.loop_place = 0;
  publish_loop(launch, {0, 0, 0, 1, 0});
  control.members[0].iteration = kSerialCode;
  control.members[0].where = static_cast<uint16_t>(place_in(thread, *thread.top).site + 1);
  update_alert(thread);
}

// `frame` is the iterations' own. Returns the index of the loop's first iteration.
inline int64_t begin_chunk(const HostLaunch& launch, Thread& thread, Chunk& chunk, Frame& frame,
                           uint64_t place, uint32_t member) {
  new (&chunk) Chunk{place != launch.loop_place ? 1U : 0U, thread};
  frame.is_iteration = true;
  if (is_in_loop(thread) && place != launch.loop_place) {
    frame.caller = thread.top;
    return 0;
  }
  thread = launch.serial;
  frame.caller = thread.top;
  thread.round = 0;
  // A thread with no iteration of its own may help with a loop that lies within another thread's.
  thread.first = place == launch.loop_place ? launch.loop.first : kSerialCode - 1;
  member %= kMaxMembers;
  volatile uint32_t& threads = thread.control->stop.loop.threads;
  for (uint32_t known = threads; known <= member; known = threads) replace(threads, known, member + 1);
  start_thread(thread, {0, member, member});
  thread.iteration.number = kAny;  // The first call says which it is.
  return launch.loop.begin;
}

inline void end_chunk(Thread& thread, const Chunk& chunk) {
  if (chunk.is_inner != 0 && is_in_loop(chunk.before)) {
    thread.top = chunk.before.top;
    return;
  }
  end_iteration(thread);
  *thread.iteration.where = kIdle;
  thread = chunk.before;
}

}  // namespace pkdb::probe::lowered
