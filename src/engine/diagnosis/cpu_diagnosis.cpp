#include "engine/diagnosis/cpu_diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr int kRoundsOfLibraries = 4;
constexpr size_t kNativeFramesShown = 8;

std::vector<Frame> python_frames(SharedState& shared, const native::Stack& stack) {
  std::vector<Frame> frames;
  for (const native::Frame& frame : stack.frames) {
    const std::string& file = frame.file;
    const int line = frame.line;
    if (!file.ends_with(".py")) continue;
    const SourceFile& source = shared.evaluator.source(file);
    if (const SourceFunction* const function = source.function_at(line)) {
      frames.push_back({function->name, file, line, true, function->parameters, {}});
    } else if (source.lines.empty()) {
      frames.push_back({frame.function, file, line});
    }
  }
  return frames;
}

bool is_interpreter(const std::string& library) {
  return base_name(library).starts_with("libpython");
}

std::vector<Frame> native_frames(const native::Stack& stack) {
  std::vector<Frame> frames;
  for (const native::Frame& frame : stack.frames) {
    const std::string& name = frame.function;
    const std::string library = base_name(frame.library);
    if ((name == "??" && library.empty()) || frames.size() == kNativeFramesShown) break;
    frames.push_back(
        {library.empty() ? name : fmt::format("{} in {}", name, library), frame.file, frame.line});
  }
  if (frames.empty()) frames.push_back({"<the program's own code>"});
  return frames;
}

bool is_openmp_thread(const native::Stack& stack) {
  return std::any_of(stack.frames.begin(), stack.frames.end(), [](const native::Frame& frame) {
    // gdb leaves out the library of a frame that has a line, as conda-forge's libgomp has.
    for (const char* prefix : {"GOMP_", "gomp_", "__kmp"}) {
      if (frame.function.starts_with(prefix)) return true;
    }
    const std::string library = base_name(frame.library);
    return library.starts_with("libgomp") || library.starts_with("libomp") || library.starts_with("libiomp");
  });
}

// The first thread comes first. OpenMP numbers the launching thread 0, and the others in the order in which
// it made them.
std::vector<native::Stack> read_stacks(TargetLink& link, const std::string& library, int64_t first_thread) {
  // gdb can unwind through a library only once it has read it, and each that it reads may show the next.
  std::set<std::string> libraries = {library, "/libc.so", "/libm.so", "/libmvec", "/libgomp", "/libomp"};
  std::vector<native::Stack> stacks;
  size_t known = 0;
  for (int round = 0; round < kRoundsOfLibraries && libraries.size() > known; ++round) {
    known = libraries.size();
    stacks = link.request(native::ReadStacks{{libraries.begin(), libraries.end()}}).stacks;
    for (const native::Stack& stack : stacks) {
      for (const native::Frame& frame : stack.frames) {
        const std::string& next = frame.library;
        if (frame.file.ends_with(".py") || is_interpreter(next)) break;
        if (!next.empty() && frame.function == "??" && libraries.insert(next).second) break;
      }
    }
  }
  std::ranges::sort(stacks, {}, [&](const native::Stack& stack) {
    return stack.thread == first_thread ? 0 : stack.thread;
  });
  return stacks;
}

// Gives the thread the next number. With no frames it has finished, and is in no group.
void add_cpu_thread(Diagnosis& diagnosis, const RecordedLaunch& launch, const native::Stack& stack,
                    std::vector<Frame> frames) {
  const uint64_t number = diagnosis.host_threads.size();
  diagnosis.host_threads.push_back(stack.thread);
  if (frames.empty()) return;
  auto group = std::find_if(diagnosis.groups.begin(), diagnosis.groups.end(), [&](const StackGroup& each) {
    return !each.label.empty() && describe_stack(each.frames) == describe_stack(frames);
  });
  if (group == diagnosis.groups.end())
    group = diagnosis.groups.insert(group, {.frames = std::move(frames), .launch = launch});
  group->members.push_back({number, 1});
  group->label = counted(group->members.size(), "thread");
}

bool overflows_stack(const reporter::CpuFault& fault) {
  constexpr int64_t kLargestFrame = int64_t{1} << 20;
  const int64_t above = fault.address - fault.stack_pointer;
  return fault.signal == SIGSEGV && above > -4096 && above < kLargestFrame && fault.address != 0;
}

}  // namespace

std::optional<Diagnosis> diagnose_cpu_hang(SharedState& shared, TargetLink& link,
                                           const RecordedLaunch& launch) {
  Diagnosis diagnosis;
  for (const native::Stack& stack : read_stacks(link, launch.library, launch.thread)) {
    std::vector<Frame> frames = python_frames(shared, stack);
    if (!frames.empty() || stack.thread == launch.thread || is_openmp_thread(stack))
      add_cpu_thread(diagnosis, launch, stack, std::move(frames));
  }
  if (diagnosis.groups.empty()) return std::nullopt;
  return diagnosis;
}

bool may_be_bad_index(const reporter::CpuFault& fault) {
  return (fault.signal == SIGSEGV && !overflows_stack(fault)) || fault.signal == SIGBUS;
}

std::string describe_cpu_fault(const reporter::CpuFault& fault) {
  const auto signal = static_cast<int>(fault.signal);
  const int64_t code = fault.code;
  const char* words = "illegal address";
  if (overflows_stack(fault)) words = "stack overflow";
  if (signal == SIGBUS) words = code == BUS_ADRALN ? "misaligned address" : "bus error";
  if (signal == SIGFPE)
    words = code == FPE_INTDIV ? "integer division by zero or overflow" : "arithmetic error";
  if (signal == SIGILL) words = "illegal instruction";
  if (signal == SIGABRT) words = "abort";
  return fmt::format("{} ({})", words, signal_name(signal));
}

std::optional<Diagnosis> diagnose_cpu_fault(SharedState& shared, TargetLink& link,
                                            const RecordedLaunch& launch,
                                            const std::vector<reporter::CpuFault>& faults) {
  std::vector<native::Stack> stacks = read_stacks(link, launch.library, launch.thread);
  std::erase_if(stacks, [&](const native::Stack& stack) {
    return stack.thread != launch.thread && !is_openmp_thread(stack) && python_frames(shared, stack).empty();
  });
  const auto is_kernels = [&](const reporter::CpuFault& fault) {
    return std::any_of(stacks.begin(), stacks.end(),
                       [&](const native::Stack& each) { return each.thread == fault.thread; });
  };
  const auto fault = std::find_if(faults.begin(), faults.end(), is_kernels);
  if (fault == faults.end()) return std::nullopt;

  Diagnosis diagnosis{.kind = StopCause::kFault,
                      .reason = describe_cpu_fault(*fault),
                      .may_be_bad_index = may_be_bad_index(*fault)};
  StackGroup faulted{.launch = launch};
  for (const native::Stack& stack : stacks) {
    std::vector<Frame> frames = python_frames(shared, stack);
    if (stack.thread == fault->thread) {
      faulted.members = {{diagnosis.host_threads.size(), 1}};
      faulted.frames = std::exchange(frames, {});
    }
    add_cpu_thread(diagnosis, launch, stack, std::move(frames));
  }
  if (faulted.frames.empty()) {
    faulted.frames = {{launch.kernel, launch.file, launch.line}};
    diagnosis.remarks.emplace_back(
        "the fault is in the code round the kernel's statements; `send bt` shows where");
  }

  const bool has_address = fault->signal == SIGSEGV || fault->signal == SIGBUS;
  if (has_address && fault->code > 0 && fault->code != SI_KERNEL) {
    const std::string address = fmt::format("{:#x}", static_cast<uint64_t>(fault->address));
    faulted.facts["address"] = address;
    faulted.notes.push_back("the address is " + address);
  }
  if (const auto others = std::count_if(faults.begin(), faults.end(), is_kernels) - 1; others > 0)
    faulted.notes.push_back(counted(others, "other thread") + " faulted too");
  diagnosis.groups.insert(diagnosis.groups.begin(), std::move(faulted));
  return diagnosis;
}

Diagnosis diagnose_cpu_process(SharedState& shared, TargetLink& link, int process) {
  const std::vector<native::Stack> stacks = read_stacks(link, "", process);
  const auto in_kernel = std::find_if(stacks.begin(), stacks.end(), [&](const native::Stack& stack) {
    return !python_frames(shared, stack).empty();
  });
  Diagnosis diagnosis;
  if (in_kernel == stacks.end()) {
    diagnosis.kind = StopCause::kIdle;
    diagnosis.reason = fmt::format("No kernel with Python lines is running in process {}", process);
    const RecordedLaunch launch = unrecorded_launch(fmt::format("process {}", process), "CPU");
    for (const native::Stack& stack : stacks) add_cpu_thread(diagnosis, launch, stack, native_frames(stack));
    if (diagnosis.groups.empty()) fail("the native debugger finds no thread in process {}", process);
    return diagnosis;
  }
  const bool openmp = std::any_of(stacks.begin(), stacks.end(), is_openmp_thread);
  const RecordedLaunch launch =
      unrecorded_launch(python_frames(shared, *in_kernel).back().function, openmp ? "OpenMP" : "Serial");
  for (const native::Stack& stack : stacks) {
    std::vector<Frame> frames = python_frames(shared, stack);
    if (!frames.empty() || is_openmp_thread(stack))
      add_cpu_thread(diagnosis, launch, stack, std::move(frames));
  }
  return diagnosis;
}

}  // namespace pkdb
