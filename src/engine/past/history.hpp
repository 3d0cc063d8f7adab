// The answer to `history`.
#pragma once

#include "engine/past/timeline.hpp"
#include "engine/probes/probe_tables.hpp"

namespace pkdb {

// A line for each value that the expression has had up to the viewed moment, in any call of `function`'s
// function. The timeline must reach its start. Throws Error if the expression has no such values.
std::string describe_history(SharedState& shared, const std::shared_ptr<const EvaluationContext>& context,
                             const ProbeTables& tables, const Timeline& timeline, const Frame& function,
                             const std::string& expression);

// Throws Error, before anything is repeated for it, unless the expression names a variable of the frame's.
void need_own_variable(const Frame& frame, const std::string& expression);

}  // namespace pkdb
