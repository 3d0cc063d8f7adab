// Checks that fail in host code, such as in one of PyTorch's operations. No kernel is parked.
#pragma once

#include "engine/program.hpp"
#include "engine/shared_state.hpp"
#include "protocol/agent.hpp"

namespace pkdb {

// Counts it in the verdict. If it is news, enters it in the report, and returns the whole lines that its stop
// begins with.
std::optional<std::string> take_host_finding(SharedState& shared, const Program& program, uint64_t rank,
                                             const agent::Found& found);

}  // namespace pkdb
