// The Python stack of a program whose main thread is blocked while it holds the GIL, so that no Python can
// run.
//
// The agent has faulthandler write that stack to a pipe on a signal, which needs no GIL.
#pragma once

#include <sys/types.h>

#include "support/fd.hpp"
#include "support/json.hpp"

namespace pkdb {

// `[{file, line, function}]`, innermost first, without pkdb's own frames. Empty if it does not
// answer.
Json dump_python_stack(pid_t pid, const Fd& pipe);

}  // namespace pkdb
