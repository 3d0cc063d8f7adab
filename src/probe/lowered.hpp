// The probes of a language whose compiler pkdb joins as it lowers a function to LLVM, as Numba's. The variant
// calls the functions of these headers, which are compiled into pkdb itself. They are for the CPU.
//
// A function has a Frame on its stack, and stores there each value that it assigns to a variable. That is all
// that it does until its thread is alert. It looks for a reason to be so at each round of a loop. An alert
// thread calls in before each statement and at each access, so one variant serves every check and breakpoint.
//
// What is known when the variant is built is in a table of 64-bit words. The variant names an entry by its
// index: a Place, a Shape, or the Test of lowered_checks.hpp.
#pragma once

#include "probe/attend.hpp"
#include "probe/origins.hpp"

namespace pkdb::probe::lowered {

// A statement. The keys of its inputs follow it.
struct alignas(8) Place {
  uint16_t function;
  uint16_t site;
  uint16_t enclosing;
};

// How a value of one type is stored in a frame. Its Parts follow it.
struct alignas(8) Shape {
  uint32_t parts;
  uint32_t refresher;  // unless 0, the word with a function that stores them anew, for they may have changed
};

struct Part {
  Variable variable;
  uint64_t word;  // of the frame. A scalar that may be assigned to has room for a copy after it.
};
constexpr uint32_t kScalarWords = 2;

// Each variable's Shape follows it, 0 while there is none, and then the values.
struct Frame {
  Frame* caller;
  uint64_t place;
  uint16_t variables;
  bool is_iteration;  // it has only what an iteration assigns, and its `caller` has the rest
  bool is_edited;

  PKDB_INLINE uint64_t* words() { return reinterpret_cast<uint64_t*>(this); }
  PKDB_INLINE uint64_t* shapes() { return reinterpret_cast<uint64_t*>(this + 1); }
};
constexpr uint64_t kEdited = uint64_t{1} << 63;  // beside a variable's Shape

// Of a value that is not finite.
struct Load {
  uint32_t serial;
  uint8_t rank;
  int64_t index[kMaxRank];
};
constexpr uint32_t kLoadsKept = 4;

// Any alert is to the probes, and any beyond kAlertToProbes to the accesses too.
constexpr uint8_t kAlertToAll = kAlertToProbes | kAlertToWatches;

struct Thread {
  // The variant uses these four.
  uint64_t alert;
  Frame* top;      // the frame that is calling
  uint64_t round;  // the iteration, counted from the first of its loop
  volatile Control* control;

  const uint64_t* table;
  uint64_t first;  // the number of that loop's first iteration
  Iteration iteration;
  bool tests_numbers;  // the variant does, for NaN and infinity, even while it is not alert
  bool has_edits;
  bool is_watching;  // the element that is being written, which has held `old_value`
  uint64_t old_value[2];
  uint64_t stored;  // as `stored_bit` has it
  Origins origins;
  Load loads[kLoadsKept];  // by the serial of their origins
};

template <class Entry>
PKDB_INLINE const Entry& entry_at(const Thread& thread, uint64_t index) {
  return *reinterpret_cast<const Entry*>(thread.table + (index & ~kEdited));
}

PKDB_INLINE const Place& place_in(const Thread& thread, const Frame& frame) {
  return entry_at<Place>(thread, frame.place);
}

PKDB_INLINE const Part* parts_of(const Shape& shape) {
  return reinterpret_cast<const Part*>(&shape + 1);
}

// --- Iterations ---

PKDB_INLINE void update_alert(Thread& thread) {
  const volatile Control& control = *thread.control;
  const uint8_t untested = kRace | kInit | (thread.tests_numbers ? 0 : kNan | kInfinity);
  const bool needs_accesses = (control.orders.checks.kinds & untested) != 0 || !thread.origins.empty();
  const bool needs_probes = control.stop.phase != kFree || thread.has_edits;
  thread.alert =
      control.orders.checks.alert | (needs_probes ? kAlertToProbes : 0) | (needs_accesses ? kAlertToAll : 0);
}

PKDB_INLINE void begin_iteration(Thread& thread) {
  Iteration& iteration = thread.iteration;
  iteration.number = thread.first + thread.round;
  iteration.holds_outlasted = 0;
  thread.stored = 0;
  for (Load& load : thread.loads) load.serial = 0;
  thread.origins = {};
  thread.control->members[iteration.position.member].iteration = iteration.number;
}

// A hold lasts no longer than the iteration that it serves, or than one of those that it holds back.
PKDB_INLINE void end_iteration(const Thread& thread) {
  const Iteration& iteration = thread.iteration;
  volatile Control& control = *thread.control;
  if (iteration.number < control.orders.tracked_iterations)
    set_bits(finished_table(control)[iteration.number / 32], 1U << iteration.number % 32);
  if (control.stop.phase == kHolding && (iteration.holds_outlasted != 0 || is_focus(iteration)))
    replace(control.stop.phase, kHolding, kFree);
}

// The rest of the thread must be filled in.
PKDB_INLINE void start_thread(Thread& thread, Position position) {
  volatile Control& control = *thread.control;
  Iteration& iteration = thread.iteration;
  iteration = {&control, &control.members[position.member].where, 0, position, 0, false, 0, 0, 0};
  *iteration.where = 1;
  thread.has_edits = false;
  thread.is_watching = false;
  begin_iteration(thread);
  update_alert(thread);
}

// Every call from the variant begins with this.
PKDB_INLINE void catch_up(Thread& thread, Frame& frame, uint64_t place) {
  frame.place = place;
  if (thread.iteration.number == thread.first + thread.round) return;
  end_iteration(thread);
  begin_iteration(thread);
}

// --- Stopping ---

// A thread's frames as attend.hpp takes them. Of a stack too deep for its room it has the innermost.
class Stack {
 public:
  PKDB_FUNCTION Stack(Thread& thread, Slot* slots, uint32_t most_slots)
      : thread_(thread), free_(slots), end_(slots + most_slots) {}

  PKDB_FUNCTION void fill(Frame& innermost, FrameHead* heads, uint32_t most_heads) {
    uint32_t depth = 0;
    for (const Frame* frame = &innermost; frame != nullptr; frame = frame->caller)
      depth += frame->is_iteration ? 0 : 1;
    FrameHead* head = heads;
    for (Frame* frame = &innermost; frame != nullptr && head != heads + most_heads; frame = frame->caller) {
      const Place& place = place_in(thread_, *frame);
      Slot* const slots = free_;
      Frame& own = *frame;
      if (own.is_iteration) frame = own.caller;
      // Other threads see the frames that an iteration has come from, so nothing there may change.
      const bool fits = (!own.is_iteration || add(*frame, false)) && add(own, !is_shared_);
      if (!fits && head != heads) break;
      is_shared_ = is_shared_ || own.is_iteration;
      if (head != heads) head[-1].caller = head;
      *head++ = {
          nullptr,         &thread_.iteration,
          slots,           place.function,
          place.enclosing, static_cast<uint16_t>(--depth < kNoFunction - 2U ? depth : kNoFunction - 2U),
          place.site,      static_cast<uint16_t>(free_ - slots)};
    }
  }

 private:
  PKDB_FUNCTION bool add(Frame& frame, bool may_change) {
    for (uint32_t variable = 0; variable < frame.variables; ++variable) {
      if (frame.shapes()[variable] == 0) continue;
      const auto& shape = entry_at<Shape>(thread_, frame.shapes()[variable]);
      if (shape.parts > static_cast<uint32_t>(end_ - free_)) return false;
      if (shape.refresher != 0) reinterpret_cast<void (*)(Frame*)>(frame.words()[shape.refresher])(&frame);
      for (const Part* part = parts_of(shape); part != parts_of(shape) + shape.parts; ++part) {
        uint64_t* const value = frame.words() + part->word;
        *free_ = {value, part->variable};
        if (part->variable.kind == Kind::kScalar && part->variable.writable) {
          free_->variable.writable = may_change;
          for (uint32_t i = 0; may_change && i < kScalarWords; ++i) value[kScalarWords + i] = value[i];
        }
        ++free_;
      }
    }
    return true;
  }

  Thread& thread_;
  Slot* free_;
  Slot* end_;
  bool is_shared_ = false;
};

PKDB_FUNCTION void note_edits(Thread& thread, const FrameHead* head, Frame* frame) {
  for (; head != nullptr; head = head->caller, frame = frame->caller) {
    for (uint32_t variable = 0; variable < frame->variables; ++variable) {
      uint64_t& shape = frame->shapes()[variable];
      if (shape == 0) continue;
      const Part& part = *parts_of(entry_at<Shape>(thread, shape));
      const uint64_t* const value = frame->words() + part.word;
      if (part.variable.kind != Kind::kScalar || !part.variable.writable) continue;
      if (value[0] == value[kScalarWords] && value[1] == value[kScalarWords + 1]) continue;
      shape |= kEdited;
      frame->is_edited = thread.has_edits = true;
    }
    if (frame->is_iteration) return;
  }
}

// As `attend`.
PKDB_OUTLINE bool pause(Thread& thread, Frame& frame, bool leaving, const Finding* finding) {
  constexpr uint32_t kMostSlots = 2048;
  constexpr uint32_t kMostHeads = 128;
  Slot slots[kMostSlots];
  FrameHead heads[kMostHeads];
  Stack(thread, slots, kMostSlots).fill(frame, heads, kMostHeads);
  *thread.iteration.where = static_cast<uint16_t>(heads->site + 1);
  const bool skips = attend(*heads, leaving, finding);
  note_edits(thread, heads, &frame);
  update_alert(thread);
  return skips;
}

// The key of whatever the function's current statement has loaded, or has had from a call.
PKDB_INLINE uint16_t pending_key(const Place& place) {
  return static_cast<uint16_t>(0xC000 | place.function);
}

// Before a statement, or with `leaving` at a function's end. True if variables are to be `take`n.
PKDB_FUNCTION bool at(Thread& thread, Frame& frame, uint64_t place, bool leaving) {
  catch_up(thread, frame, place);
  const volatile Control& control = *thread.control;
  const Place& here = place_in(thread, frame);
  if (!thread.origins.empty()) thread.origins.erase(pending_key(here));
  *thread.iteration.where = static_cast<uint16_t>(here.site + 1);
  if ((control.orders.armed[leaving ? kLeaveSite : here.site] | control.stop.phase) != 0)
    pause(thread, frame, leaving, nullptr);
  update_alert(thread);
  const bool is_edited = frame.is_edited;
  frame.is_edited = false;
  return is_edited;
}

// If the user has assigned to this variable, gives its value as an integer, and as the two parts of a number.
// The variant may hold it in another type than it was assigned in.
PKDB_FUNCTION bool take(const Thread& thread, Frame& frame, uint64_t variable, uint64_t* words) {
  const uint64_t shape = frame.shapes()[variable];
  if ((shape & kEdited) == 0) return false;
  const Part& part = *parts_of(entry_at<Shape>(thread, shape));
  const uint64_t* const value = frame.words() + part.word;
  const Type type = part.variable.type;
  double parts[2] = {};
  if (type == Type::kFloat32 || type == Type::kComplex64) {
    float narrow[2] = {};
    __builtin_memcpy(narrow, value, sizeof narrow);
    parts[0] = narrow[0];
    parts[1] = type == Type::kComplex64 ? narrow[1] : 0;
  } else if (type >= Type::kFloat64) {
    __builtin_memcpy(parts, value, sizeof parts);
    if (type == Type::kFloat64) parts[1] = 0;
  } else {
    const uint32_t unused = 64 - 8U * part.variable.element_bytes;
    const bool is_signed = type >= Type::kInt8 && type <= Type::kInt64;
    const int64_t integer = static_cast<int64_t>(*value << unused) >> unused;
    words[0] = is_signed ? static_cast<uint64_t>(integer) : *value << unused >> unused;
    parts[0] = is_signed ? static_cast<double>(integer) : static_cast<double>(words[0]);
  }
  words[1] = as_word(parts[0]);
  words[2] = as_word(parts[1]);
  return true;
}

}  // namespace pkdb::probe::lowered
