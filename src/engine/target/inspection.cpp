#include "engine/target/inspection.hpp"

#include <unistd.h>

#include "debuginfo/images.hpp"
#include "engine/diagnosis/cpu_diagnosis.hpp"
#include "engine/diagnosis/gpu_diagnosis.hpp"
#include "support/error.hpp"

namespace pkdb {

Diagnosis inspect_core(SharedState& shared, TargetLink& link, const std::string& core) {
  debuginfo::check_core(core);
  link.request(supervisor::OpenCore{core});
  std::optional<Diagnosis> diagnosis = diagnose_gpu(shared, link, {.core = core});
  if (!diagnosis) fail("{} holds no running kernel and no fault: the GPU was idle when it was written", core);
  return std::move(*diagnosis);
}

Diagnosis inspect_process(SharedState& shared, TargetLink& link, NativeDebugger& debugger, int process) {
  if (!process_alive(process)) fail("there is no process {}", process);
  if (const std::string owner = process_status(process, "Tgid").value_or("");
      owner != std::to_string(process))
    fail("{} is a thread; attach to its process, {}", process, owner);
  if (process == getpid()) fail("process {} is pkdb itself", process);

  std::string remark;
  if (link.request(supervisor::AskActivity{}).cuda) {
    try {
      if (!debugger.attach(Device::kCuda, 30))
        fail("cuda-gdb could not attach in 30 s; the driver may be blocked loading a module behind a kernel");
      if (auto diagnosis = diagnose_gpu(shared, link, {.process = process})) return std::move(*diagnosis);
      remark = "its GPU is idle";
    } catch (const Error& error) {
      remark = std::string("its GPU cannot be inspected: ") + error.what();
    }
  }
  debugger.attach(Device::kCpu);
  Diagnosis diagnosis = diagnose_cpu_process(shared, link, process);
  if (!remark.empty()) diagnosis.remarks.push_back(remark);
  return diagnosis;
}

}  // namespace pkdb
