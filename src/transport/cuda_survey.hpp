// Asks cuda-gdb about the warps of a stopped GPU or a core.
//
// The number of commands does not grow with the number of warps. cuda-gdb's answers vary between releases, so
// one that is refused or not understood leaves its part out; only a debugger that is lost throws.
#pragma once

#include "protocol/native.hpp"
#include "transport/mi_session.hpp"

namespace pkdb {

// The running kernels and the fault, if any; with `with_threads`, where all their threads are.
native::Survey survey_cuda(MiSession& mi, bool with_threads);

// The function and the loaded module that hold an address.
native::Code locate_cuda_code(MiSession& mi, uint64_t address);

native::ThreadState inspect_cuda_thread(MiSession& mi, const native::InspectThread& request);

}  // namespace pkdb
