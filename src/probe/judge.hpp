// Whether a thread has a reason to stop at a probe.
#pragma once

#include "probe/condition.hpp"
#include "probe/finding.hpp"

namespace pkdb::probe {

struct Reasons {
  uint64_t hits = 0;
  uint64_t unsure = 0;
  bool stepped = false;
  bool found = false;
  bool certain = false;  // the user will see this stop, whatever the engine finds

  PKDB_INLINE bool any() const { return stepped || found || hits != 0; }
};

PKDB_INLINE bool is_focus(const Iteration& iteration) {
  const volatile Orders& orders = iteration.control->orders;
  const uint64_t number = orders.focus_iteration;
  const uint64_t thread = orders.focus_thread;
  const Pass pass = orders.focus_pass;
  return orders.has_focus && (number == kAny || number == iteration.number) &&
         (thread == kAny || thread == iteration.position.thread) &&
         (pass == Pass::kEither || iteration.early == (pass == Pass::kEarly));
}

// Whether the step in progress ends here, for the focus. Every step ends with the iteration, at the latest.
PKDB_FUNCTION bool step_ends(const FrameHead& frame, bool leaving) {
  const volatile Orders& orders = frame.iteration->control->orders;
  const Step step = orders.step;
  const uint16_t depth = orders.step_depth;
  if (step == Step::kNone) return false;
  if (step == Step::kTrace) return true;
  if (leaving) return frame.depth == 0 || (step == Step::kReturn && frame.depth <= depth);
  const bool at_target = (orders.armed[frame.site] & kStepTarget) != 0;
  if (step == Step::kSeek) return at_target;
  if (step == Step::kReturn) return false;
  return frame.depth < depth || (frame.depth == depth && (step == Step::kNext || at_target));
}

// A step that outlasts its function goes on in the caller, and not in another function that the same
// statement calls. `step` has no depth, so it is left alone.
PKDB_FUNCTION void step_out(const FrameHead& frame) {
  volatile Orders& orders = frame.iteration->control->orders;
  const Step step = orders.step;
  if ((step != Step::kNext && step != Step::kUntil) || frame.depth != orders.step_depth) return;
  orders.step_depth = frame.depth - 1;
  orders.step = Step::kNext;
}

// Whether the focus, if it came this way, might stop here.
PKDB_FUNCTION bool focus_might_stop(const FrameHead& frame, bool leaving) {
  if (step_ends(frame, leaving)) return true;
  return leaving ? frame.depth == 0 : (frame.iteration->control->orders.armed[frame.site] & kHasTrigger) != 0;
}

PKDB_FUNCTION Reasons judge(const FrameHead& frame, bool leaving) {
  const Iteration& iteration = *frame.iteration;
  const volatile Orders& orders = iteration.control->orders;
  const bool focus = is_focus(iteration);
  Reasons reasons;
  reasons.stepped = focus && step_ends(frame, leaving);
  reasons.certain = reasons.stepped && orders.step != Step::kTrace;
  if (focus && leaving && !reasons.stepped) step_out(frame);
  if (leaving || (orders.armed[frame.site] & kHasTrigger) == 0) return reasons;

  const uint32_t count = orders.trigger_count;
  for (uint32_t i = 0; i < count && i < kMaxTriggers; ++i) {
    const volatile Trigger& trigger = orders.triggers[i];
    if (trigger.site != frame.site || (iteration.early && !trigger.any_pass && !focus)) continue;
    Verdict verdict = Verdict::kTrue;
    if (trigger.conditional) {
      const uint32_t first = trigger.code;
      const uint32_t length = trigger.code_count;
      const bool compiled = length != 0 && first + length <= kMaxInstructions;
      verdict = compiled ? evaluate_condition(orders.code + first, length, frame) : Verdict::kUnsure;
    } else if (!focus && orders.follow && orders.has_focus) {
      verdict = Verdict::kFalse;
    }
    if (verdict != Verdict::kFalse) reasons.hits |= uint64_t{1} << i;
    if (verdict == Verdict::kUnsure) reasons.unsure |= uint64_t{1} << i;
    if (verdict == Verdict::kTrue && !trigger.ask) reasons.certain = true;
  }
  return reasons;
}

// In mid-statement, where breakpoints and steps have had their turn.
PKDB_FUNCTION Reasons judge_finding(const FrameHead& frame, const Finding& finding) {
  const volatile CheckOrders& orders = frame.iteration->control->orders.checks;
  Reasons reasons;
  reasons.found = is_wanted(orders, finding, frame.site);
  reasons.certain = reasons.found && (finding.kind != kWrite || !orders.ask);
  return reasons;
}

}  // namespace pkdb::probe
