// Python's stack when its main thread is stuck with the GIL, as it is when CuPy loads a module behind a
// kernel that has faulted, or a rank is blocked in a collective. On a signal the agent has faulthandler write
// it out, which needs no GIL. The frames are the user's, and there are none if no dump comes.
#pragma once

#include <sys/types.h>

#include "protocol/launches.hpp"
#include "support/fd.hpp"

namespace pkdb {

// From the memory file of agent/reporter.py.
std::vector<launches::HostFrame> dump_python_stack(pid_t program);
// From the pipe of a rank's agent/observer.py.
std::vector<launches::HostFrame> dump_python_stack(pid_t program, const Fd& pipe);

}  // namespace pkdb
