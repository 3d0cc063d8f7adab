// The checks and watchpoints of one launch: their orders, and what their findings mean.
//
// One bug fails a check in a million iterations, and again in every launch. So a statement is reported once
// for each check. A NaN counts for the statement that has made it, and a race for the one that reads. `set
// check` and `restart` start afresh. Bad accesses that do not stop are made and counted, so that the results
// are the plain run's. A watchpoint stops at every write, as the last one is often the one that matters.
#pragma once

#include "engine/probes/probe_tables.hpp"
#include "probe/layout.hpp"

namespace pkdb {

class Findings {
 public:
  // `names` are those that the user may give to `set check`.
  Findings(SharedState& shared, const ProbeTables& tables,
           const std::shared_ptr<const EvaluationContext>& context, const launches::Launch& launch,
           std::vector<std::string> names);

  // Arms nothing unless this is a checked variant.
  void arm(probe::CheckOrders& orders);
  // The enabled watchpoints that a write has hit.
  std::vector<Breakpoint*> watchpoints_of(const probe::Finding& write) const;
  // `place` is the innermost frame of the thread that made the finding.
  Finding describe_write(const probe::Finding& write, const Watched& watched, const Frame& place) const;
  // Also notes that the user has been told.
  Finding describe_failure(const probe::Finding& failure, const Frame& standing);
  bool any_shown() const { return !latest_key_.empty(); }
  // The latest failure's statement is to stop at its next one too.
  void report_again();
  // For launches that have ended. `lapse` says why their checks were not made, if they were not.
  void account(uint64_t launches, uint64_t bad_accesses, const std::string& lapse);

 private:
  std::string subject_of(const probe::Finding& finding) const;
  void arm_watchpoints(probe::CheckOrders& orders);
  Finding describe_number(const probe::Finding& failure, const Frame& place, const Frame& standing) const;
  Finding describe_shadowed(const probe::Finding& failure, const Frame& standing) const;
  void describe_bounds(const probe::Finding& failure, const Frame& place, Finding& finding);
  // Its `repr`; "None" if it fails.
  std::string evaluate(const std::string& expression, const Frame& place);
  std::optional<std::string> explain_wrap(const std::string& product, int64_t index, const Frame& place);
  std::string key_of(uint8_t kind, const std::string& file, int line) const;

  SharedState& shared_;
  const ProbeTables& tables_;
  const std::shared_ptr<const EvaluationContext>& context_;
  const launches::Launch& launch_;
  std::vector<std::string> names_;
  uint8_t kinds_at_start_;  // of the checks that concern the launch
  std::string latest_key_;
  uint64_t bad_accesses_shown_ = 0;
};

// None if nothing is checked or watched.
std::optional<orders::Checks> checks_for_agent(SharedState& shared, uint64_t rank);
// Its array has been freed.
void end_watchpoint(SharedState& shared, int id);
// For a new process: addresses mean nothing there, and findings are news again.
void forget_findings(SharedState& shared);

}  // namespace pkdb
