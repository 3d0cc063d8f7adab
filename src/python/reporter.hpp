// The reporter: native code in the program's process that speaks to the supervisor when Python cannot.
//
// Each report is a connection of its own to the supervisor's socket. So a signal handler needs no lock and no
// descriptor that the program might have closed, and a thread that is held goes free when the supervisor
// hangs up, whether on purpose or by dying. A forked child reports only once it has a supervisor of its own.
//
// python/pkdb/protocol/reporter.py declares the reports. A signal handler must not allocate, so it writes its
// own by hand.
#pragma once

#include <cstdint>
#include <string_view>

namespace pkdb::python {

// --- reporter.cpp. These four are async-signal-safe. ---

// Whether this is the process that pkdb debugs, and it has a supervisor.
bool reporter_active();
// A new connection, with `line` sent on it; -1 if there is nobody to tell.
int tell_supervisor(std::string_view line);
// The same for a report that has no answer.
void report_to_supervisor(std::string_view line);
// Returns when the supervisor has closed the connection, and closes it too.
void wait_for_supervisor(int connection);

// --- rescue.cpp ---

// Has `clean_up`, a Python function, run for a program that cannot unwind.
void prepare_rescue(void* clean_up);

// --- driver_wait.cpp ---

// Has threads say, when asked, whether their stacks hold code between these addresses.
void answer_if_in_driver(uintptr_t first, uintptr_t end);

// --- program_copy.cpp ---

// Waits for the GIL, and copies the program if the supervisor still wants that.
void copy_program();

// --- heartbeat.cpp ---

// Starts the threads that say what the program is doing. Once is enough.
void start_heartbeat();
// For a new supervisor: they start again, now if CUDA has started.
void renew_heartbeat();

// --- fault_signals.cpp. Call these with the GIL. ---

// Between the two, a fatal signal holds its thread for the supervisor. Calls may nest and overlap.
void guard_kernel(bool openmp, std::string_view library);
void unguard_kernel();

// --- cuda_hooks.cpp ---

// Loads the CUDA driver, without starting it, and has it keep a faulted GPU as it is. False if there is none.
bool hook_cuda_driver();
// A driver that has not started yet will not hold its faults.
void stop_holding_cuda_faults();
// For a process with no supervisor yet: has the main thread call `join`, a Python function or null, soon
// after the driver starts. Its faults are held meanwhile.
void when_cuda_starts(void* join);
// As far as the hook has seen.
bool has_cuda_started();

// --- terminal_interrupts.cpp ---

void ignore_terminal_interrupts(bool on);

}  // namespace pkdb::python
