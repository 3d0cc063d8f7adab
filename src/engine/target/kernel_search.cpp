#include "engine/target/kernel_search.hpp"

#include <thread>

#include "engine/diagnosis/cpu_diagnosis.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

// How long Python may take to run again, once it is let go, if it is not waiting for the GPU.
constexpr auto kPythonsChance = 2s;
// A program that has no primary context for this long is not making one: it has its own, or none.
constexpr auto kContextsChance = 5s;

}  // namespace

KernelSearch::Outcome KernelSearch::look_at_cpu(const launches::RecordedLaunch& launch) {
  std::string why =
      "the compiler has given the running instruction none, as it may for a loop that does nothing";
  try {
    debugger_.attach(Device::kCpu);
    if (debugger_.freeze()) {
      debugger_.release();
      return {true};
    }
    // The program has run on while the debugger attached.
    if (const auto current = link_.running_launch()) {
      if (auto diagnosis = diagnose_cpu_hang(shared_, link_, *current)) return {true, std::move(diagnosis)};
    }
  } catch (const Error& error) {
    if (link_.has_lost_agent()) throw;
    why = error.what();
  }
  const auto current = link_.running_launch(launch.thread);
  if (current && current->serial == launch.serial) return {true, unlocated_hang(launch, why)};
  debugger_.resume();
  debugger_.release();
  return {};
}

KernelSearch::Outcome KernelSearch::hold_python(const supervisor::Activity& activity, int64_t patience) {
  const Clock::time_point now = Clock::now();
  if (std::exchange(beats_at_look_, activity.beats) != activity.beats || !put_off_since_)
    put_off_since_ = now;
  const auto waited = now - put_off_since_.value_or(now);
  const bool needs_context = activity.serial == 0 && waited < kContextsChance;
  const supervisor::Hazard hazard = link_.request(supervisor::HoldPython{needs_context}).hazard;
  const bool is_stuck =
      hazard == supervisor::Hazard::kLoading && !activity.idle && waited > std::chrono::seconds(patience);
  if (hazard == supervisor::Hazard::kNone || is_stuck) put_off_since_.reset();
  if (is_stuck) return {false, unseen_gpu_hang(fmt::format("a library has been loading for {} s", patience))};
  return {hazard == supervisor::Hazard::kNone};
}

bool KernelSearch::python_moves() {
  const auto beats = [this] { return link_.request(supervisor::AskActivity{}).beats; };
  const uint64_t before = beats();
  for (const Deadline deadline = after(kPythonsChance); !passed(deadline);
       std::this_thread::sleep_for(20ms)) {
    if (beats() != before || link_.has_lost_agent()) return true;
  }
  return false;
}

KernelSearch::Outcome KernelSearch::freeze_gpu(int64_t patience) {
  if (!debugger_.attach(Device::kCuda, patience)) {
    const std::string why = fmt::format("cuda-gdb could not attach in {} s", patience);
    if (python_moves()) throw NeedlessLook(why + ", though the program is running");
    if (!waits_for_gpu()) throw NeedlessLook(why + ", though the program is not waiting for the GPU");
    return {false, unseen_gpu_hang(why)};
  }
  if (!debugger_.freeze()) return {true};
  debugger_.release();
  return {};
}

std::optional<Diagnosis> KernelSearch::examine_gpu(const GpuOrigin& origin) {
  try {
    if (std::optional<Diagnosis> diagnosis = diagnose_gpu(shared_, link_, origin)) return diagnosis;
  } catch (const std::exception& error) {
    shared_.console.error(std::string("Cannot diagnose the GPU: ") + error.what());
  }
  debugger_.release();
  debugger_.resume();
  return std::nullopt;
}

void KernelSearch::give_up_on_gpu(const std::string& why) {
  if (!std::exchange(why_gpu_is_unseen_, why).empty()) return;
  shared_.console.notice("pkdb: the hang timeout cannot look at the GPU: " + why);
  shared_.coverage.could_not_watch(why);
}

Diagnosis KernelSearch::unseen_gpu_hang(const std::string& why) {
  const std::vector<launches::RecordedLaunch> newest = link_.recent_launches(1);
  const std::vector<launches::HostFrame> python = link_.request(supervisor::PythonStack{}).frames;
  const bool is_recorded = !newest.empty() && newest[0].device == Device::kCuda;
  const launches::RecordedLaunch launch =
      is_recorded ? newest[0] : unrecorded_gpu_launch(kUnknownKernel, python);
  const std::string waiting =
      python.empty() ? "" : ", with Python in " + host_frames(python, 0)[0].describe();
  const char* const advice =
      why_gpu_is_unseen_.empty()
          ? "The driver may be blocked loading a module behind the kernel; try again with "
            "CUDA_LAUNCH_BLOCKING=1"
          : "The program has waited for a busy GPU all this time, for one kernel or for a long queue of them";
  return {.groups = {{.label = is_recorded ? "The newest recorded launch" : "Where Python is",
                      .frames = {{.function = launch.kernel}},
                      .launch = launch}},
          .remarks = {fmt::format("the warps cannot be shown: {}{}. {}", why, waiting, advice)}};
}

}  // namespace pkdb
