#include "engine/target/fault_watch.hpp"

#include <thread>

#include "engine/diagnosis/cpu_diagnosis.hpp"
#include "engine/diagnosis/gpu_diagnosis.hpp"

namespace pkdb {

std::optional<Diagnosis> FaultWatch::diagnose(bool is_detached) {
  if (take_cpu_fault()) return diagnose_on_cpu(is_detached);
  if (take_gpu_fault() && !std::exchange(gpu_has_faulted_, true)) return diagnose_on_gpu();
  return std::nullopt;
}

std::optional<Diagnosis> FaultWatch::diagnose_on_cpu(bool is_detached) {
  const auto held = [this] { return link_.request(supervisor::ListFaults{}).faults; };
  const std::vector<reporter::CpuFault> faults = held();
  if (faults.empty()) return std::nullopt;  // They were let go with the one that was shown.
  const std::optional<launches::RecordedLaunch> launch = link_.running_launch(faults[0].thread);
  if (launch && !is_detached && launch->serial != failed_launch_) {
    std::optional<Diagnosis> diagnosis;
    try {
      debugger_.attach(Device::kCpu);
      debugger_.freeze();
      diagnosis = diagnose_cpu_fault(shared_, link_, *launch, held());
    } catch (const std::exception& error) {
      diagnosis = unlocated_fault(*launch, describe_cpu_fault(faults[0]), error.what());
      diagnosis->may_be_bad_index = may_be_bad_index(faults[0]);
    }
    if (diagnosis) {
      failed_launch_ = launch->serial;
      return diagnosis;
    }
  }
  release_threads();
  debugger_.resume();
  debugger_.release();
  return std::nullopt;
}

Diagnosis FaultWatch::diagnose_on_gpu() {
  GpuOrigin origin = origin_in_program(link_);
  origin.fault_reported = true;
  origin.launches_block = launches_block_.value_or(origin.launches_block);
  std::string why = "cuda-gdb finds no exception on the GPU";
  try {
    debugger_.attach(Device::kCuda);
    for (const bool is_second_try : {false, true}) {
      if (is_second_try) {
        // The driver may hand the exception over only once it runs under the debugger.
        debugger_.resume();
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
      }
      debugger_.freeze();
      std::optional<Diagnosis> diagnosis = diagnose_gpu(shared_, link_, origin);
      if (diagnosis && diagnosis->kind == StopCause::kFault) return std::move(*diagnosis);
    }
  } catch (const std::exception& error) {
    why = error.what();
  }
  // Unless launches block, the driver does not say which kernel it was.
  const std::vector<RecordedLaunch> newest = link_.recent_launches(origin.launches_block ? 0 : 1);
  const bool has_suspect = !newest.empty() && newest[0].device == Device::kCuda;
  Diagnosis diagnosis = unlocated_fault(
      has_suspect ? newest[0] : launch_in_progress(link_, origin, kUnknownKernel), "device error", why);
  diagnosis.launches_block = origin.launches_block;
  diagnosis.is_only_suspected = has_suspect;
  if (has_suspect) {
    diagnosis.remarks.emplace_back(
        "this is the newest launch that pkdb has seen; the fault may be in another kernel, and `launches` "
        "lists "
        "the latest");
  } else if (!origin.launches_block) {
    diagnosis.remarks.emplace_back(
        "the host's frames show only where Python is now; `launches` lists the latest kernels");
  }
  return diagnosis;
}

}  // namespace pkdb
