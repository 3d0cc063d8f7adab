// The checks and watchpoints of one launch: their orders, and what their findings mean.
//
// One bug fails a check in a million iterations, and again in every launch. So a statement's bad index is
// reported once, and a kernel's NaN or infinity once, since all that follows is made of it. `set check` and
// `restart` start afresh. A watchpoint stops at every write, as the last one is often the one that matters.
#pragma once

#include "engine/probes/probe_tables.hpp"
#include "probe/layout.hpp"

namespace pkdb {

class Findings {
 public:
  // `launch` is the agent's message.
  Findings(SharedState& shared, const ProbeTables& tables, std::shared_ptr<const EvaluationContext> context,
           const Json& launch);

  // Arms nothing unless this is a checked variant.
  void arm(probe::CheckOrders& orders);
  // The enabled watchpoints that a write has hit.
  std::vector<Breakpoint*> watchpoints_of(const probe::Finding& write) const;
  // `place` is the innermost frame of the thread that made the finding.
  static Finding describe_write(const probe::Finding& write, const Watched& watched, const Frame& place);
  // Also notes that the user has been told.
  Finding describe_failure(const probe::Finding& failure, const Frame& place);

 private:
  void arm_watchpoints(probe::CheckOrders& orders);
  void describe_bounds(const probe::Finding& failure, const Frame& place, Finding& finding);
  void describe_tile_bounds(const probe::Finding& failure, const Frame& place, Finding& finding);
  // Its `repr`; "None" if it fails.
  std::string evaluate(const std::string& expression, const Frame& place);
  std::optional<std::string> explain_wrap(const Json& product, int64_t index, const Frame& place);
  std::string key_of(uint8_t kind, const std::string& file = "", int line = 0) const;

  SharedState& shared_;
  const ProbeTables& tables_;
  std::shared_ptr<const EvaluationContext> context_;
  const Json& launch_;
};

// The `checks` of the agent's settings; null if nothing is checked or watched.
Json checks_for_agent(SharedState& shared, uint64_t rank);
// For a new process: addresses mean nothing there, and findings are news again.
void forget_findings(SharedState& shared);

}  // namespace pkdb
