// Launches that a framework makes from C, as Numba does for a call of a compiled function. A program may make
// millions of them, each far shorter than its record in the ring would take to write.
//
// A gate stands in for the function that the framework would call. It records a call as any launch is
// recorded, until calls come so fast that the fault handlers stay on (fault_signals.cpp). In such a burst it
// only notes which call is running. That call is recorded late if it faults, or if a thread that looks ten
// times a second finds it running twice. The calling thread then does so itself, in a signal's handler,
// because it may hold the GIL. Its stack and arguments are still those of the call.
#pragma once

namespace pkdb::python {

// For the handler of a fault: records this thread's call, if it is in one that has no record.
void record_native_call();

// fault_signals.cpp: whether the handlers are on between launches. Read it with the GIL.
extern bool fault_handlers_stay_on;

}  // namespace pkdb::python
