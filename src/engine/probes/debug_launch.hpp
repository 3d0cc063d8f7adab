// One launch of a debug variant: who has the focus, which of its stops the user sees, and where the kernel
// goes next.
//
// A kernel runs a line a million times, so one iteration is followed. The first to hit a breakpoint takes
// the focus, and from then on steps and unconditional breakpoints concern it alone. A conditional breakpoint
// stops in any iteration that meets it, and the focus moves there. The next launch starts afresh.
//
// Of several threads parked with the same hit, the lowest iteration is shown, so that runs repeat. The rest
// keep their hits and report them in turn, unless they run in lockstep with it (one warp, one team): those
// hit at the same moment, and share its stop.
#pragma once

#include "engine/checks/findings.hpp"
#include "engine/past/errand.hpp"
#include "engine/probes/iteration_space.hpp"
#include "engine/probes/probe_link.hpp"
#include "engine/probes/triggers.hpp"

namespace pkdb {

// What the kernel is to do when it is resumed.
struct NextStop {
  static constexpr uint16_t kAnyDepth = 0xFFFE;

  Focus focus;
  probe::Step step = probe::Step::kNone;
  uint16_t depth = kAnyDepth;
  std::vector<size_t> targets;  // sites, for kUntil and kSeek
  bool ends_in_caller = false;  // when the launch is over, stop in the code that made it
  bool hides_return = false;    // `finish`: show a helper's end as a stop in its caller
  bool interrupts = false;
  std::optional<uint64_t> skipping;  // the iteration that leaves out the access at which it has stopped
};

class DebugLaunch {
 public:
  // `outer` is the launch of the native host code that makes this one, if any.
  DebugLaunch(SharedState& shared, TargetLink& link, const agent::DebugLaunch& message, DebugLaunch* outer);

  const launches::Launch& description() const { return description_; }
  const std::shared_ptr<const EvaluationContext>& context() const { return context_; }
  const ProbeTables& tables() const { return tables_; }
  const IterationSpace& iterations() const { return iterations_; }
  ProbeLink& control() { return *control_; }
  TargetLink& link() { return link_; }
  const NextStop& next_stop() const { return next_stop_; }
  const std::optional<agent::RunningModule>& running_module() const { return running_module_; }
  bool is_outer() const { return is_outer_; }
  // Where the code with the probes runs.
  Device device() const { return is_outer_ ? Device::kCpu : description_.device; }
  bool has_stopped() const { return has_stopped_; }
  // What the first stop is to say about this variant.
  std::vector<std::string> take_remarks() { return std::exchange(remarks_, {}); }

  // None if nothing could stop this launch.
  std::optional<agent::Opening> opening();

  // It is running now, for the first time or as a repeat of the launch that was announced.
  void place(const agent::Posted& posted);
  // Enters launches like it that have ended unheard in the run's coverage.
  void account_unheard(uint64_t launches, uint64_t bad_accesses) {
    findings_.account(launches, bad_accesses, "");
  }

  // Judges a parked kernel. None if the user is not to see it, and it has been let go.
  std::optional<Arrival> arrive(OpenStop& open);
  // The user has seen this thread's stop, so it moves on when the program does.
  void mark_seen(uint32_t member) { control_->orders().reported[member] = true; }

  // These write the orders, and leave it to the caller to let the kernel go on. False if the launch has
  // ended.
  bool steer(NextStop next_stop);
  // Stops whichever thread next comes to a statement.
  bool interrupt();
  // Nothing stops any more.
  void disarm();
  // The same, for a program that is being ended: accesses outside their arrays are left out.
  void abandon();
  // Says why the launch is not checked to its end. The first reason stands.
  void note_lapse(const std::string& why);
  // Enters the launch in the run's coverage, once it is over. `refusal` is why the variant did not run, if
  // so.
  void account(uint64_t bad_accesses, const std::string& refusal);

  // The frames of the code that made the launch.
  std::vector<Frame> calling_frames();

  // The rest is in debug_launch_errands.cpp.
  Timeline& timeline() { return timeline_; }
  // What tells this member's iteration from the others, in any run of the launch.
  Focus identity_of(const OpenStop& open, uint32_t member) const;
  // Begins another timeline, unless it is that iteration's already.
  void follow(const Focus& identity);
  // The user has stepped into the launch, and this is its first stop.
  bool is_at_first_statement() const { return is_stepped_into_ && !has_moved_; }
  Moment record(const OpenStop& open, uint32_t member, uint64_t most_bytes);
  // The user has done what a repeat could not do again. `what` is a clause.
  void note_change(const std::string& what);
  // Gives this run up, and lets the kernel go on. Throws Error, and does nothing, if there can be no other.
  void repeat_for(const Travel& travel, Arrival present);
  // Before `opening`. `pending` is the `take_next_errand` of the run before.
  void take_errand(const repeats::Errand& order, std::unique_ptr<Errand> pending);
  bool is_on_errand() const { return errand_ != nullptr; }
  // Once it has ended: whether another run is to follow, and what that and the agent are to know.
  bool is_provisional() const { return is_rehearsal_ || ending_.again; }
  std::unique_ptr<Errand> take_next_errand() { return std::move(next_errand_); }
  repeats::Ending ending() const;

 private:
  // In the probe's naps: some seconds. The members of a team get less, since the focus may be waiting for
  // them.
  static constexpr uint32_t kPatience = 30'000;
  static constexpr uint32_t kTeamPatience = 500;

  void apply(NextStop next_stop);
  void stop_nothing(bool drops_bad_accesses);
  uint32_t choose_member(const OpenStop& open) const;
  Arrival test_hits(const OpenStop& open, uint32_t member);
  void test_finding(const OpenStop& open, const probe::Finding& found, Arrival& arrival);
  bool condition_holds(const Breakpoint& breakpoint, const OpenStop& open, Arrival& arrival);
  void share_stop(const OpenStop& open, Arrival& arrival);
  void resume_unseen();

  void give_up(repeats::Again again, std::unique_ptr<Errand> next);
  void arm_errand(probe::Orders& orders) const;
  // None if the kernel has been let go.
  std::optional<Arrival> arrive_on_errand(OpenStop& open);
  // These add the parked iteration to the timeline, and return whether it has arrived.
  bool take_moment(OpenStop& open);
  bool reaches_mark(Moment moment);
  Moment redo_edit(OpenStop& open, const Moment& edit);
  void note_store(const OpenStop& open);
  std::optional<Arrival> end_errand(const OpenStop& open, bool has_arrived);

  SharedState& shared_;
  TargetLink& link_;
  DebugLaunch* outer_;
  std::shared_ptr<const EvaluationContext> context_;
  launches::Launch description_;
  size_t own_frames_;  // of the host's, the launching thread's
  std::optional<agent::RunningModule> running_module_;
  bool is_outer_;
  bool is_stepped_into_;
  std::vector<std::string> remarks_;
  ProbeTables tables_;
  IterationSpace iterations_;
  Triggers triggers_;
  std::unique_ptr<ProbeLink> control_;
  Findings findings_;
  NextStop next_stop_;
  std::optional<Arrival> awaiting_gather_;
  bool has_stopped_ = false;
  bool is_disarmed_ = false;
  std::string lapse_;

  Timeline timeline_;
  std::optional<Focus> followed_;
  bool has_moved_ = false;
  bool has_shown_others_ = false;  // than the followed iteration
  std::string obstacle_;           // to any repeat
  std::string change_;
  std::unique_ptr<Errand> errand_;
  std::unique_ptr<Errand> next_errand_;
  bool is_rehearsal_ = false;
  repeats::Ending ending_;
};

// The focus for this member of the stop's group.
Focus focus_on(const OpenStop& open, uint32_t member);

}  // namespace pkdb
