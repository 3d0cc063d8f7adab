// Where the ranks of a job stand, running ones included.
#pragma once

#include "engine/targets.hpp"

namespace pkdb {

// The user's Python frames of a target that is not in a kernel stop, innermost first. Empty if it cannot say.
std::vector<Frame> python_stack(Target& target);

// Has the agent, or the observer of a rank that is running, look at the program. Throws Error.
Json inspect_program(Target& target, const Json& question);

// `ranks`: a line for each place.
std::string list_ranks(Targets& targets);

// `why`: the ranks grouped by their whole stacks, the odd ones first.
std::string diagnose_job(SharedState& shared, Targets& targets);

}  // namespace pkdb
