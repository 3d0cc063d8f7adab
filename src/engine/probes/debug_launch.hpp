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
#include "engine/probes/iteration_space.hpp"
#include "engine/probes/probe_link.hpp"
#include "engine/probes/triggers.hpp"

namespace pkdb {

// A stop that the user is to see.
struct Arrival {
  uint32_t member = 0;
  std::vector<int> breakpoints;
  std::vector<std::string> errors;  // of conditions
  std::vector<uint32_t> together;   // other members that share the stop
  std::optional<Finding> finding;
};

struct Focus {
  uint64_t iteration = probe::kAny;
  uint64_t thread = probe::kAny;
  probe::Pass pass = probe::Pass::kEither;
};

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
  std::optional<Arrival> arrive(const OpenStop& open);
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

 private:
  void apply(NextStop next_stop);
  void stop_nothing(bool drops_bad_accesses);
  uint32_t choose_member(const OpenStop& open) const;
  Arrival test_hits(const OpenStop& open, uint32_t member);
  void test_finding(const OpenStop& open, const probe::Finding& found, Arrival& arrival);
  bool condition_holds(const Breakpoint& breakpoint, const OpenStop& open, Arrival& arrival);
  void share_stop(const OpenStop& open, Arrival& arrival);
  void resume_unseen();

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
};

// The focus for this member of the stop's group.
Focus focus_on(const OpenStop& open, uint32_t member);

}  // namespace pkdb
