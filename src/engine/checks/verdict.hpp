// How a run that has had checks or a hang timeout ends.
#pragma once

#include "engine/session.hpp"

namespace pkdb {

inline constexpr int kExitUnchecked = 69;

// Says what was checked and what was not, in the report too. Returns pkdb's exit status, which in a batch run
// is 0 only if the program's is, nothing was found, and nothing was missed.
int give_verdict(Session& session, int status);

}  // namespace pkdb
