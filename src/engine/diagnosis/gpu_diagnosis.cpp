#include "engine/diagnosis/gpu_diagnosis.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <tuple>

#include "engine/diagnosis/gpu_clusters.hpp"
#include "engine/diagnosis/gpu_launch.hpp"
#include "engine/diagnosis/gpu_waits.hpp"
#include "ring/launch_ring.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using debuginfo::Stack;
using debuginfo::Wait;

constexpr uint64_t kInstructionBytes = 16;
constexpr size_t kMostNativeStacks = 64;
constexpr std::string_view kAssertException = "Warp Assert";  // as cuda-gdb names it

// "Warp Illegal Address" becomes "illegal address".
std::string plain_reason(std::string name) {
  if (name == kAssertException) return "device assert";
  for (const std::string_view scope : {"Warp ", "Lane ", "Device "}) {
    if (name.starts_with(scope)) name.erase(0, scope.size());
  }
  for (size_t i = 0; i < name.size(); ++i) {
    const auto is_upper = [&](size_t at) {
      return at < name.size() && std::isupper(static_cast<unsigned char>(name[at])) != 0;
    };
    const bool starts_word = i == 0 || name[i - 1] == ' ';
    if (starts_word && !is_upper(i + 1))
      name[i] = static_cast<char>(std::tolower(static_cast<unsigned char>(name[i])));
  }
  return name;
}

GpuKernel kernel_of(const native::Kernel& row) {
  return {row.id, row.grid, row.block};
}

// mbarrier waits first, then warps that run. Those at any other barrier are only waiting for one of these.
auto interest(const WarpGroup& warps) {
  const int rank = warps.is_idle ? 3 : !warps.wait ? 1 : warps.wait->kind == Wait::Kind::kMbarrier ? 0 : 2;
  return std::tuple(rank, -static_cast<int64_t>(warps.count), warps.group.members[0].first);
}

// Triton hands out the partitions of a warp-specialised kernel at this barrier, in code that has the line of
// the kernel's `def`. Warps that only fill up the block stay there throughout.
bool awaits_partition(const Wait& wait, const Stack& stack, const GpuFunction& function) {
  constexpr unsigned kSwitchBarrier = 1;
  if (wait.kind != Wait::Kind::kBlockBarrier || wait.barrier != kSwitchBarrier || wait.threads != 0)
    return false;
  return stack.size() == 1 && stack[0].file.ends_with(".py") &&
         stack[0].line == function.cubin->stack_at(function.symbol, 0).back().line;
}

class GpuExamination {
 public:
  GpuExamination(SharedState& shared, TargetLink& link, const GpuClues& clues)
      : shared_(shared), link_(link), clues_(clues), code_(link, clues) {}

  std::optional<Diagnosis> run(const native::Survey& survey) {
    add_fault(survey);
    for (const native::Kernel& kernel : survey.kernels) add_kernel(kernel);
    if (diagnosis_.groups.empty()) return std::nullopt;
    diagnosis_.launches_block = clues_.launches_block;
    diagnosis_.remarks.insert(diagnosis_.remarks.end(), code_.remarks().begin(), code_.remarks().end());
    return std::move(diagnosis_);
  }

 private:
  struct Place {
    Stack stack;
    uint64_t outermost = 0;  // an address in the kernel's own function
  };

  // The stack at `address`, on through the callers that `thread` has.
  Place place_of(uint64_t address, const GpuKernel* kernel, uint64_t thread) {
    Place place{code_.stack_at(address), address};
    if (kernel == nullptr || !code_.has_callers(address) || ++native_stacks_ > kMostNativeStacks)
      return place;
    uint64_t previous = 0;
    for (const uint64_t at :
         link_.request(native::InspectThread{.focus = kernel->thread_at(thread), .frames = true}).frames) {
      const uint64_t callee = std::exchange(previous, at);
      if (callee == 0 || callee == at) continue;
      // A caller's address is where the call returns to.
      place.outermost = at - kInstructionBytes;
      for (debuginfo::Frame& each : code_.stack_at(place.outermost)) place.stack.push_back(std::move(each));
    }
    const auto has_source = [](const debuginfo::Frame& frame) { return !frame.file.empty(); };
    const auto first = std::find_if(place.stack.begin(), place.stack.end(), has_source);
    if (first != place.stack.end())
      place.stack.erase(place.stack.begin(), first);  // printf, assert and the like
    const auto is_python = [](const debuginfo::Frame& frame) { return frame.file.ends_with(".py"); };
    if (std::any_of(place.stack.begin(), place.stack.end(), is_python))
      std::erase_if(place.stack, std::not_fn(is_python));
    return place;
  }

  std::vector<Frame> frames_of(const Stack& stack) {
    std::vector<Frame> frames;
    for (const debuginfo::Frame& each : stack) {
      Frame& frame = frames.emplace_back(Frame{each.function, each.file, static_cast<int>(each.line)});
      const SourceFunction* const function =
          frame.file.ends_with(".py") ? shared_.evaluator.source(frame.file).function_at(frame.line)
                                      : nullptr;
      if (function != nullptr) frame.parameters = function->parameters;
    }
    return frames;
  }

  RecordedLaunch launch_at(const Place& place, const GpuKernel* kernel, uint64_t thread,
                           const std::string& name) {
    if (kernel != nullptr && launches_.contains(kernel->id)) return launches_[kernel->id];
    const GpuFunction unknown{.symbol = name, .name = name};
    const GpuFunction* const function = code_.function_at(place.outermost);
    RecordedLaunch launch = find_gpu_launch(link_, clues_, function != nullptr ? *function : unknown, kernel,
                                            thread, place.stack, diagnosis_.remarks);
    if (kernel != nullptr) launches_[kernel->id] = launch;
    return launch;
  }

  void add_fault(const native::Survey& survey) {
    const std::optional<native::GpuException>& fault = survey.fault;
    const std::optional<native::GpuThread>& focus = survey.focus;
    // The focus is on the thread that faulted, unless its warp has exited.
    std::optional<GpuKernel> kernel;
    std::string name = kUnknownKernel;
    uint64_t thread = 0;
    uint64_t stopped_at = 0;
    for (const native::Kernel& row : survey.kernels) {
      if (!focus || row.id != focus->kernel || (fault && !fault->in_focus)) continue;
      kernel = kernel_of(row);
      name = row.name;
      thread = kernel->number(focus->block, focus->thread);
      for (const native::Run& run : row.runs) {
        if (thread - run.first < run.count) stopped_at = run.address;
      }
    }
    uint64_t address = fault ? fault->address : 0;
    // `trap` raises no exception under a debugger. In a program of pkdb's the driver has said if there was
    // one.
    const bool may_trap = stopped_at != 0 && (fault || clues_.fault_reported || !clues_.has_agent);
    const bool trapped = may_trap && address == 0 && code_.is_trap_at(stopped_at - kInstructionBytes);
    if (!fault && !trapped && !(may_trap && code_.is_trap_at(stopped_at))) return;

    diagnosis_.kind = StopCause::kFault;
    const bool is_trap = !fault || (address != 0 && code_.is_trap_at(address));
    const bool is_assert = !is_trap && fault->name == kAssertException;
    diagnosis_.reason = is_trap ? "trap" : plain_reason(fault->name);
    diagnosis_.may_be_bad_index = !is_trap && fault->name.find("Address") != std::string::npos;
    if (address == 0 && stopped_at != 0) {
      // An assert is a call, and its thread stands where that returns to.
      const bool is_past = trapped || is_assert;
      address = stopped_at - (is_past ? kInstructionBytes : 0);
      if (!is_past && fault)
        diagnosis_.remarks.emplace_back(
            "the GPU did not record the instruction, which may be before this line");
    }
    if (address == 0) {
      diagnosis_ = unlocated_fault(launch_in_progress(link_, clues_, name), diagnosis_.reason,
                                   "the GPU did not record the instruction");
      return;
    }
    const Place place = place_of(address, kernel ? &*kernel : nullptr, thread);
    StackGroup group{.frames = frames_of(place.stack),
                     .launch = launch_at(place, kernel ? &*kernel : nullptr, thread, name)};
    if (kernel) {
      group.kernel = *kernel;
      group.members = {{thread, 1}};
    } else {
      diagnosis_.remarks.emplace_back("the warp that faulted has exited since, so its threads are not known");
      if (code_.function_at(address) == nullptr)
        diagnosis_.remarks.emplace_back("its code is unloaded too; `launches` lists the latest kernels");
    }
    diagnosis_.groups.push_back(std::move(group));
  }

  void add_kernel(const native::Kernel& row) {
    const GpuKernel kernel = kernel_of(row);
    std::map<uint64_t, std::vector<ThreadRun>> by_address;
    for (const native::Run& run : row.runs) by_address[run.address].push_back({run.first, run.count});

    std::vector<WarpGroup> groups;
    std::optional<Place> sample;
    for (const auto& [address, runs] : by_address) {
      // The instructions of one wait may belong to several lines.
      const std::optional<Wait> wait = code_.wait_at(address);
      const GpuFunction* const function = code_.function_at(address);
      const Place place = place_of(wait ? function->start + wait->offset : address, &kernel, runs[0].first);
      auto warps = std::find_if(groups.begin(), groups.end(),
                                [&](const WarpGroup& each) { return each.stack == place.stack; });
      if (warps == groups.end())
        warps = groups.insert(warps, {{.frames = frames_of(place.stack), .kernel = kernel}, place.stack});
      warps->group.members.insert(warps->group.members.end(), runs.begin(), runs.end());
      if (wait && !warps->wait) {
        warps->wait = wait;
        warps->is_idle = awaits_partition(*wait, place.stack, *function);
        warps->architecture = function->cubin->architecture();
      }
      if (wait && is_same_wait(*wait, *warps->wait))
        warps->waiting.insert(warps->waiting.end(), runs.begin(), runs.end());
      if (!sample || !sample->stack.back().file.ends_with(".py")) sample = place;
    }
    if (!sample) return;
    for (WarpGroup& warps : groups) label_warps(warps);
    std::sort(groups.begin(), groups.end(),
              [](const WarpGroup& a, const WarpGroup& b) { return interest(a) < interest(b); });
    if (diagnosis_.kind == StopCause::kHang) {
      explain_waits(link_, groups);
      explain_clusters(link_, groups);
    }
    const RecordedLaunch launch = launch_at(*sample, &kernel, groups[0].group.members[0].first, row.name);
    for (WarpGroup& warps : groups) {
      warps.group.launch = launch;
      diagnosis_.groups.push_back(std::move(warps.group));
    }
  }

  static bool is_same_wait(const Wait& a, const Wait& b) {
    const auto operands = [](const Wait& wait) {
      return std::tie(wait.kind, wait.address_registers, wait.displacement, wait.parity_register,
                      wait.barrier);
    };
    return operands(a) == operands(b);
  }

  SharedState& shared_;
  TargetLink& link_;
  const GpuClues& clues_;
  GpuCode code_;
  Diagnosis diagnosis_;
  std::map<uint64_t, RecordedLaunch> launches_;  // by kernel
  size_t native_stacks_ = 0;
};

}  // namespace

GpuOrigin origin_in_program(TargetLink& link) {
  // The driver's report of a fault says what it has read. Until then, this is what the program was given.
  const char* const blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  return {.process = link.program().pid(),
          .has_agent = true,
          .launches_block = blocking != nullptr && parse_integer(blocking).value_or(0) != 0,
          .python_stack = link.request(supervisor::PythonStack{}).frames};
}

RecordedLaunch launch_in_progress(TargetLink& link, const GpuOrigin& origin, const std::string& kernel) {
  if (origin.launches_block) {
    for (const RecordedLaunch& newest : link.recent_launches(1)) {
      if (newest.running && newest.device == Device::kCuda && newest.kind != launches::LaunchKind::kReplay)
        return newest;
    }
  }
  return unrecorded_gpu_launch(kernel, origin.python_stack);
}

std::optional<Diagnosis> diagnose_gpu(SharedState& shared, TargetLink& link, const GpuOrigin& origin) {
  native::Survey survey = link.request(native::SurveyGpu{.threads = true});
  if (survey.kernels.empty() && !survey.fault) return std::nullopt;
  std::stable_partition(survey.kernels.begin(), survey.kernels.end(),
                        [&](const native::Kernel& each) { return each.launch_id == origin.first_kernel; });
  const GpuClues clues{
      origin, link.recent_launches(kLaunchSlots),
      origin.core.empty() ? "" : std::filesystem::absolute(origin.core).parent_path().string()};
  return GpuExamination(shared, link, clues).run(survey);
}

}  // namespace pkdb
