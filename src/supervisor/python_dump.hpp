// Python's stack when its main thread is stuck with the GIL, as it is when CuPy loads a module behind a
// kernel that has faulted. The agent has faulthandler write it into a memory file on a signal
// (agent/reporter.py).
#pragma once

#include <sys/types.h>

#include "support/json.hpp"

namespace pkdb {

// [{file, line, function}], innermost first, without pkdb's own frames. Empty if it cannot be had.
Json dump_python_stack(pid_t program);

// Uncaught, the signal would end the program.
bool catches_signal(pid_t program, int number);
// The frames in faulthandler's lines, such as `  File "/home/me/train.py", line 7 in step`.
Json dumped_frames(const std::string& dump);

}  // namespace pkdb
