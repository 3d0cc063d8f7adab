// `pkdb attach` and `pkdb core`: a target with no agent, whose every stop is a diagnosis.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"
#include "engine/target/native_debugger.hpp"

namespace pkdb {

// These leave the native debugger holding it, or throw Error.
Diagnosis inspect_core(SharedState& shared, TargetLink& link, const std::string& core);
Diagnosis inspect_process(SharedState& shared, TargetLink& link, NativeDebugger& debugger, int process);

}  // namespace pkdb
