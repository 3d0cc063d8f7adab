// Keeps cuda-gdb alive at a fault whose warp has exited, as it has when a kernel's last store faults.
//
// cuda-gdb 13.0 to 13.2 find such an exception, and then abort in the function that prints an optional remark
// about it: that function looks up the warp. No setting avoids the call, and the line of the fault would be
// lost. So the function is made to return at once, in the memory of the debugger that pkdb has started. No
// file changes, and a debugger is left alone unless it has a function of that name,
// whose bytes in memory are those in its file.
#pragma once

#include <sys/types.h>

namespace pkdb {

void repair_cuda_gdb(pid_t debugger);

}  // namespace pkdb
