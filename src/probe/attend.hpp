// How threads stop, park and go on.
//
// One stop is open at a time. The first thread with a reason claims it and leads it: it publishes itself, and
// waits a bounded time for the other threads of its group to do so too. They join when they reach the
// leader's line, or wherever they have a reason of their own. Threads of other groups wait at their next
// probe, so that as much of the launch as possible is still to come.
//
// The leader then seals the stop and parks (mailbox.hpp). From now on every thread waits at its next probe,
// and nobody joins, so the engine reads a stop that stands still although the program does not.
//
// When it is told to go on, the leader closes the stop. Each thread takes back what the user assigned. Those
// whose stop the user has seen move on; the rest decide again under the new orders, so no hit is lost.
//
// The others then make the same move as the focus: each is held where the focus might stop, until it does.
// That keeps threads in step, which is what makes them worth comparing. Every wait for another thread is
// bounded, because that thread may be at a barrier, waiting for this one.
//
// Up to the seal this is one loop of steps that never block, because the lanes of an AMD wave advance only
// together.
#pragma once

#include "probe/judge.hpp"
#include "probe/mailbox.hpp"
#include "probe/record.hpp"

namespace pkdb::probe {

constexpr uint32_t kFirstGatherNaps = 400 * kNapsPerMillisecond;  // threads may still be starting
constexpr uint32_t kGatherNaps = 120 * kNapsPerMillisecond;
constexpr uint32_t kQuietNaps = 5 * kNapsPerMillisecond;   // idle for this long counts as finished
constexpr uint32_t kHoldNaps = 150 * kNapsPerMillisecond;  // at each probe
constexpr uint8_t kHoldsOutlasted = 2;                     // after this many, the hold is lifted for all

class Visit {
 public:
  PKDB_FUNCTION Visit(const FrameHead& frame, bool leaving, const Finding* finding)
      : frame_(frame),
        iteration_(*frame.iteration),
        control_(*iteration_.control),
        finding_(finding),
        leaving_(leaving) {}

  // The lanes of a warp come to a probe together. If one is about to stop, the others stay for it.
  PKDB_FUNCTION void agree_with_warp() {
    const uint32_t lanes = lanes_here();
    decide();
    neighbour_stops_ = any_lane(lanes, reasons_.certain);
  }

  // False once the thread may run its statement.
  PKDB_FUNCTION bool advance() {
    switch (stage_) {
      case Stage::kArrive:
        return arrive();
      case Stage::kGather:
        gather();
        return true;
      case Stage::kPark:
        park_when_still();
        return true;
      case Stage::kWait:
        return control_.stop.phase == kClosing ? leave_stop() : await_user();
      case Stage::kClose:
        return close();
    }
    return false;
  }

  // Whether the user has said to leave out the access at which the thread stopped.
  PKDB_INLINE bool skips() const { return skips_; }

 private:
  enum class Stage : uint8_t { kArrive, kGather, kPark, kWait, kClose };

  PKDB_INLINE static bool wait() {
    nap();
    return true;
  }

  PKDB_INLINE bool await_user() {
    doze(dozes_++);
    return true;
  }

  // Threads park together where this is equal.
  PKDB_INLINE uint32_t place() const {
    return (leaving_ ? 0x10000U | frame_.function : frame_.site) | (iteration_.early ? 0x20000U : 0U);
  }

  // False if the orders have changed under it.
  PKDB_FUNCTION bool decide() {
    const uint32_t version = control_.orders.version;
    if (version == version_) return true;
    if (version % 2 != 0) return false;
    version_ = version;
    order_reads();
    reasons_ = finding_ != nullptr ? judge_finding(frame_, *finding_) : judge(frame_, leaving_);
    order_reads();
    return control_.orders.version == version;
  }

  PKDB_FUNCTION bool arrive() {
    volatile Stop& stop = control_.stop;
    const uint32_t phase = stop.phase;
    if (phase == kSealed) return await_user();
    if (phase == kClaimed || phase == kClosing) return wait();
    if (dozes_ != 0) fence();  // so that it sees what the user has written into arrays
    dozes_ = 0;

    if (!decide()) return wait();
    if (phase == kHolding && held()) return wait();
    if (phase == kOpen) {
      if (stop.group != iteration_.position.group) return wait();
      if (reasons_.any() || (stop.place == place() && !has_joined_)) return join();
      return false;
    }
    if (!reasons_.any()) return neighbour_stops_ && !has_joined_ && deferred_++ < kQuietNaps && wait();
    if (!is_focus(iteration_) && deferred_++ < control_.orders.patience) return wait();
    if (replace(stop.phase, phase, kClaimed)) lead();
    return true;
  }

  PKDB_FUNCTION bool held() {
    if (is_focus(iteration_) || naps_ > kHoldNaps) return false;
    const bool in_group = control_.stop.group == iteration_.position.group;
    if (in_group && !reasons_.any() && (has_joined_ || !focus_might_stop(frame_, leaving_))) return false;
    if (naps_++ < kHoldNaps) return true;
    if (++iteration_.holds_outlasted >= kHoldsOutlasted) replace(control_.stop.phase, kHolding, kFree);
    return false;
  }

  PKDB_FUNCTION void lead() {
    volatile Stop& stop = control_.stop;
    fence();
    if (control_.orders.version != version_) {  // A whole stop came and went since the verdict.
      stop.phase = kFree;
      return;
    }
    stop.serial = stop.serial + 1;
    stop.arena_used = 0;
    stop.leader = iteration_.position.member;
    stop.place = place();
    stop.gathered = 0;
    stop.group = iteration_.position.group;
    stop.group_size = stop.loop.threads != 0 ? stop.loop.threads : group_size();
    stop.team_size = iteration_.team_size;
    describe_geometry(stop);
    take_part();
    stop.phase = kOpen;
    leading_ = true;
    gathering_ = reasons_.certain;
    stage_ = Stage::kGather;
  }

  PKDB_FUNCTION bool join() {
    volatile Stop& stop = control_.stop;
    // Count first and look again, so that the leader cannot seal the stop unaware of this thread.
    add(stop.joining, 1);
    fence();
    if (stop.phase == kOpen && stop.group == iteration_.position.group) {
      take_part();
      stage_ = Stage::kWait;
    }
    add(stop.joining, ~0U);
    return true;
  }

  PKDB_FUNCTION void take_part() {
    volatile Member& member = control_.members[iteration_.position.member];
    publish(frame_);
    member.leaving = leaving_;
    member.hits = reasons_.hits;
    member.unsure = reasons_.unsure;
    member.stepped = reasons_.stepped;
    member.found = reasons_.found ? finding_->kind : 0;
    if (reasons_.found) const_cast<Finding&>(control_.findings[iteration_.position.member]) = *finding_;
    fence();
    member.serial = control_.stop.serial;
    add(control_.stop.joined, 1);
    fence();
    has_joined_ = true;
    naps_ = 0;
    dozes_ = 0;
    quiet_ = 0;
    deferred_ = 0;
    iteration_.holds_outlasted = 0;
  }

  PKDB_FUNCTION void gather() {
    volatile Stop& stop = control_.stop;
    if (gathering_) {
      if (!all_settled() && ++naps_ < (stop.gatherings == 0 ? kFirstGatherNaps : kGatherNaps)) {
        nap();
        return;
      }
      stop.gathered = 1;
      stop.gatherings = stop.gatherings + 1;
    }
    stop.phase = kSealed;
    fence();
    stage_ = Stage::kPark;
  }

  PKDB_FUNCTION void park_when_still() {
    volatile Stop& stop = control_.stop;
    if (stop.joining != 0) return nap();
    fence();
    flush_output();
    park(*control_.head.mailbox);
    const bool gathers_now = control_.orders.gather && !gathering_;
    gathering_ = true;
    stop.phase = gathers_now ? kOpen : kClosing;
    fence();
    stage_ = gathers_now ? Stage::kGather : Stage::kWait;
  }

  PKDB_FUNCTION bool all_settled() {
    const volatile Stop& stop = control_.stop;
    const uint32_t size = stop.group_size;
    if (stop.joined == size) return true;
    // A look at a whole GPU block takes about as long as a millisecond's naps.
    if (kOnDevice && naps_ % kNapsPerMillisecond != 0) return false;
    for (uint32_t member = 0; member < size; ++member) {
      if (control_.members[member].serial != stop.serial && !seems_finished(member)) {
        quiet_ = naps_;
        return false;
      }
    }
    return naps_ - quiet_ >= kQuietNaps;
  }

  PKDB_FUNCTION bool seems_finished(uint32_t member) const {
    if (kOnDevice) {
      const uint64_t thread = iteration_.position.thread - iteration_.position.member + member;
      if (thread >= control_.orders.tracked_threads) return false;
      const uint16_t where = where_table(control_)[thread];
      return where == kIdle || where == kNotStarted;
    }
    const uint16_t where = control_.members[member].where;
    // A thread that has not started may have no work, or may be late. Only the first stop waits to see.
    const bool may_be_late = control_.stop.gatherings == 0 && member < control_.orders.tracked_iterations;
    return where == kIdle || (where == kNotStarted && !may_be_late);
  }

  PKDB_FUNCTION bool leave_stop() {
    fence();
    take_back(frame_);
    seen_ = control_.orders.reported[iteration_.position.member];
    skips_ = seen_ && control_.orders.skipping == iteration_.number + 1;
    fence();
    add(control_.stop.joined, ~0U);
    naps_ = 0;
    stage_ = leading_ ? Stage::kClose : Stage::kArrive;
    return leading_ || !seen_;
  }

  PKDB_FUNCTION bool close() {
    if (control_.stop.joined != 0) return wait();
    control_.stop.phase = control_.orders.hold ? kHolding : kFree;
    leading_ = false;
    stage_ = Stage::kArrive;
    return !seen_;
  }

  const FrameHead& frame_;
  Iteration& iteration_;
  volatile Control& control_;
  const Finding* finding_;  // what a check has found, if that is why the thread is here
  Reasons reasons_;
  uint32_t version_ = 0;  // The engine starts at 2.
  uint32_t naps_ = 0;
  uint32_t dozes_ = 0;
  uint32_t quiet_ = 0;
  uint32_t deferred_ = 0;
  Stage stage_ = Stage::kArrive;
  bool leaving_;
  bool leading_ = false;
  bool gathering_ = false;
  bool neighbour_stops_ = false;
  bool has_joined_ = false;
  bool seen_ = false;
  bool skips_ = false;
};

// The slow path of a probe. True if the access that `finding` is about is to be left out.
PKDB_OUTLINE bool attend(const FrameHead& frame, bool leaving, const Finding* finding = nullptr) {
  Visit visit(frame, leaving, finding);
  if (kOnDevice) visit.agree_with_warp();
  while (visit.advance()) {
  }
  return visit.skips();
}

}  // namespace pkdb::probe
