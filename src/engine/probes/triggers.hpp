// Puts the breakpoints that lie in a kernel into its orders, with their conditions compiled.
#pragma once

#include <map>

#include "engine/probes/probe_tables.hpp"
#include "probe/layout.hpp"

namespace pkdb {

class Triggers {
 public:
  // The host's variables have ruled out the breakpoints in `skipped`.
  Triggers(SharedState& shared, const ProbeTables& tables,
           const std::shared_ptr<const EvaluationContext>& context, const launches::Launch& launch,
           const std::vector<int>& skipped);

  // Rewrites the triggers, code and armed sites. While the focus runs forward to `sought_site`, only
  // conditional breakpoints on other lines may stop the kernel.
  void arm(probe::Orders& orders, std::optional<size_t> sought_site);
  // The breakpoint behind a bit of Member::hits; null if it has been deleted.
  Breakpoint* breakpoint_of(size_t trigger) const;
  // The enabled breakpoints that can hit in this launch, wherever they lie.
  std::vector<Breakpoint*> applicable() const;
  // Its condition, as the evaluator has compiled it for this site.
  const evaluator::CompiledCondition& compiled(const Breakpoint& breakpoint, size_t site);
  // Says so once for each condition, unless `obstacle` is empty.
  void warn_if_slow(Breakpoint& breakpoint, const std::string& obstacle);

 private:
  void add(probe::Orders& orders, Breakpoint& breakpoint, size_t site, size_t& code_used);

  SharedState& shared_;
  const ProbeTables& tables_;
  const std::shared_ptr<const EvaluationContext>& context_;
  const launches::Launch& launch_;
  std::map<int, std::string> ruled_out_;  // by id: the condition that cannot hold in this launch
  std::map<std::pair<std::string, size_t>, evaluator::CompiledCondition>
      compiled_;  // by condition and function
  std::vector<int> ids_;
};

}  // namespace pkdb
