// `pkdb attach` and `pkdb core`: a target with no agent, whose every stop is a diagnosis.
#include <unistd.h>

#include "debuginfo/images.hpp"
#include "engine/diagnosis/cpu_diagnosis.hpp"
#include "engine/diagnosis/gpu_diagnosis.hpp"
#include "engine/target.hpp"
#include "support/error.hpp"

namespace pkdb {

void Target::inspect() {
  has_started_ = true;
  shared_.evaluator.warm_up();
  if (program_.core.empty()) return inspect_process();
  debuginfo::check_core(program_.core);
  link_.request({{"type", "open_core"}, {"file", program_.core}});
  std::optional<Diagnosis> diagnosis = diagnose_gpu(shared_, link_, {.core = program_.core});
  if (!diagnosis)
    fail("{} holds no running kernel and no fault: the GPU was idle when it was written", program_.core);
  enter_trouble(std::move(*diagnosis));
}

void Target::inspect_process() {
  const int process = program_.process;
  if (!process_alive(process)) fail("there is no process {}", process);
  if (const std::string owner = process_status(process, "Tgid").value_or("");
      owner != std::to_string(process))
    fail("{} is a thread; attach to its process, {}", process, owner);
  if (process == getpid()) fail("process {} is pkdb itself", process);

  std::string remark;
  if (link_.request({{"type", "heartbeat"}}).at("cuda")) {
    try {
      if (link_.request({{"type", "attach"}, {"device", "cuda"}, {"patience", 30}}).contains("stuck"))
        fail("cuda-gdb could not attach in 30 s; the driver may be blocked loading a module behind a kernel");
      attach("cuda");
      if (auto diagnosis = diagnose_gpu(shared_, link_, {.process = process}))
        return enter_trouble(std::move(*diagnosis));
      remark = "its GPU is idle";
    } catch (const Error& error) {
      remark = std::string("its GPU cannot be inspected: ") + error.what();
    }
  }
  attach("cpu");
  Diagnosis diagnosis = diagnose_cpu_process(shared_, link_, process);
  if (!remark.empty()) diagnosis.remarks.push_back(remark);
  enter_trouble(std::move(diagnosis));
}

void Target::watch_inspected_process() {
  if (process_alive(program_.process)) return;
  if (program_.core.empty()) shared_.console.line(fmt::format("Process {} has ended.", program_.process));
  state_ = State::kEnded;
}

}  // namespace pkdb
