// Python stacks from the native stacks of CPU threads. Ordinary kernels carry line information that points
// into the Python source, so the frames in .py files are the user's, and all others are glue.
//
// The program must be frozen for each of these.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"

namespace pkdb {

// None if no thread is in the launch's kernel.
std::optional<Diagnosis> diagnose_cpu_hang(SharedState& shared, TargetLink& link,
                                           const RecordedLaunch& launch);

// `faults` are the reporter's reports, oldest first. None if no thread that faulted is the kernel's.
std::optional<Diagnosis> diagnose_cpu_fault(SharedState& shared, TargetLink& link,
                                            const RecordedLaunch& launch,
                                            const std::vector<reporter::CpuFault>& faults);
bool may_be_bad_index(const reporter::CpuFault& fault);
// "illegal address (SIGSEGV)"
std::string describe_cpu_fault(const reporter::CpuFault& fault);

// For a process with no agent: its kernel if it is in one, else its native stacks.
Diagnosis diagnose_cpu_process(SharedState& shared, TargetLink& link, int process);

}  // namespace pkdb
