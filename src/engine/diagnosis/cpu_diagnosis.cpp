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

std::vector<Frame> python_frames(SharedState& shared, const Json& stack) {
  std::vector<Frame> frames;
  for (const Json& native : stack.at("frames")) {
    const std::string file = native.at("file");
    const int line = native.at("line");
    if (!file.ends_with(".py")) continue;
    const SourceFile& source = shared.evaluator.source(file);
    if (const SourceFunction* const function = source.function_at(line)) {
      frames.push_back({function->name, file, line, true, function->parameters, {}});
    } else if (source.lines.empty()) {
      frames.push_back({native.at("function"), file, line});
    }
  }
  return frames;
}

bool is_interpreter(const std::string& library) {
  return base_name(library).starts_with("libpython");
}

std::vector<Frame> native_frames(const Json& stack) {
  std::vector<Frame> frames;
  for (const Json& native : stack.at("frames")) {
    const std::string name = native.at("function");
    const std::string library = base_name(native.value("library", ""));
    if ((name == "??" && library.empty()) || frames.size() == kNativeFramesShown) break;
    frames.push_back({library.empty() ? name : fmt::format("{} in {}", name, library), native.at("file"),
                      native.at("line")});
  }
  if (frames.empty()) frames.push_back({"<the program's own code>"});
  return frames;
}

bool is_openmp_thread(const Json& stack) {
  return std::any_of(stack.at("frames").begin(), stack["frames"].end(), [](const Json& frame) {
    const std::string library = base_name(frame.value("library", ""));
    return library.starts_with("libgomp") || library.starts_with("libomp") || library.starts_with("libiomp");
  });
}

// The first thread comes first. OpenMP numbers the launching thread 0, and the others in the order in which
// it made them.
std::vector<Json> read_stacks(TargetLink& link, const std::string& library, int64_t first_thread) {
  // gdb can unwind through a library only once it has read it, and each that it reads may show the next.
  std::set<std::string> libraries = {library, "/libc.so", "/libm.so", "/libmvec", "/libgomp", "/libomp"};
  std::vector<Json> stacks;
  size_t known = 0;
  for (int round = 0; round < kRoundsOfLibraries && libraries.size() > known; ++round) {
    known = libraries.size();
    stacks =
        link.request({{"type", "stacks"}, {"libraries", libraries}}).at("stacks").get<std::vector<Json>>();
    for (const Json& stack : stacks) {
      for (const Json& frame : stack.at("frames")) {
        const std::string next = frame.value("library", "");
        if (frame.value("file", "").ends_with(".py") || is_interpreter(next)) break;
        if (!next.empty() && frame["function"] == "??" && libraries.insert(next).second) break;
      }
    }
  }
  const auto order = [&](const Json& stack) {
    return stack["thread"] == first_thread ? Json(0) : stack["thread"];
  };
  std::sort(stacks.begin(), stacks.end(), [&](const Json& a, const Json& b) { return order(a) < order(b); });
  return stacks;
}

// Gives the thread the next number. With no frames it has finished, and is in no group.
void add_cpu_thread(Diagnosis& diagnosis, const Json& launch, const Json& stack, std::vector<Frame> frames) {
  const uint64_t number = diagnosis.host_threads.size();
  diagnosis.host_threads.push_back(stack.at("thread"));
  if (frames.empty()) return;
  auto group = std::find_if(diagnosis.groups.begin(), diagnosis.groups.end(), [&](const StackGroup& each) {
    return !each.label.empty() && describe_stack(each.frames) == describe_stack(frames);
  });
  if (group == diagnosis.groups.end())
    group = diagnosis.groups.insert(group, {.frames = std::move(frames), .launch = launch});
  group->members.push_back({number, 1});
  group->label = counted(group->members.size(), "thread");
}

bool overflows_stack(const Json& fault) {
  constexpr int64_t kLargestFrame = int64_t{1} << 20;
  const int64_t above = fault.value("address", int64_t{0}) - fault.value("stack_pointer", int64_t{0});
  return fault["signal"] == SIGSEGV && above > -4096 && above < kLargestFrame && fault["address"] != 0;
}

}  // namespace

std::optional<Diagnosis> diagnose_cpu_hang(SharedState& shared, TargetLink& link, const Json& launch) {
  Diagnosis diagnosis;
  for (const Json& stack : read_stacks(link, launch.at("library"), launch.at("thread"))) {
    std::vector<Frame> frames = python_frames(shared, stack);
    if (!frames.empty() || stack["thread"] == launch["thread"] || is_openmp_thread(stack))
      add_cpu_thread(diagnosis, launch, stack, std::move(frames));
  }
  if (diagnosis.groups.empty()) return std::nullopt;
  return diagnosis;
}

std::string describe_cpu_fault(const Json& fault) {
  const int signal = fault.at("signal");
  const int code = fault.at("code");
  const char* words = "illegal address";
  if (overflows_stack(fault)) words = "stack overflow";
  if (signal == SIGBUS) words = code == BUS_ADRALN ? "misaligned address" : "bus error";
  if (signal == SIGFPE)
    words = code == FPE_INTDIV ? "integer division by zero or overflow" : "arithmetic error";
  if (signal == SIGILL) words = "illegal instruction";
  if (signal == SIGABRT) words = "abort";
  return fmt::format("{} ({})", words, signal_name(signal));
}

std::optional<Diagnosis> diagnose_cpu_fault(SharedState& shared, TargetLink& link, const Json& launch,
                                            const Json& faults) {
  std::vector<Json> stacks = read_stacks(link, launch.at("library"), launch.at("thread"));
  std::erase_if(stacks, [&](const Json& stack) {
    return stack["thread"] != launch["thread"] && !is_openmp_thread(stack) &&
           python_frames(shared, stack).empty();
  });
  const auto is_kernels = [&](const Json& fault) {
    return std::any_of(stacks.begin(), stacks.end(),
                       [&](const Json& each) { return each["thread"] == fault["thread"]; });
  };
  const auto fault = std::find_if(faults.begin(), faults.end(), is_kernels);
  if (fault == faults.end()) return std::nullopt;

  Diagnosis diagnosis{.kind = Diagnosis::Kind::kFault, .reason = describe_cpu_fault(*fault)};
  StackGroup faulted{.launch = launch};
  for (const Json& stack : stacks) {
    std::vector<Frame> frames = python_frames(shared, stack);
    if (stack["thread"] == (*fault)["thread"]) {
      faulted.members = {{diagnosis.host_threads.size(), 1}};
      faulted.frames = std::exchange(frames, {});
    }
    add_cpu_thread(diagnosis, launch, stack, std::move(frames));
  }
  if (faulted.frames.empty()) {
    faulted.frames = {{launch.at("kernel"), launch.at("file"), launch.at("line")}};
    diagnosis.remarks.emplace_back(
        "the fault is in the code round the kernel's statements; `send bt` shows where");
  }
  const int fault_signal = (*fault)["signal"];
  const bool has_address = fault_signal == SIGSEGV || fault_signal == SIGBUS;
  if (has_address && (*fault)["code"] > 0 && (*fault)["code"] != SI_KERNEL) {
    faulted.facts["address"] = fmt::format("{:#x}", (*fault)["address"].get<uint64_t>());
    faulted.notes.push_back("the address is " + faulted.facts["address"].get<std::string>());
  }
  if (const auto others = std::count_if(faults.begin(), faults.end(), is_kernels) - 1; others > 0)
    faulted.notes.push_back(counted(others, "other thread") + " faulted too");
  diagnosis.groups.insert(diagnosis.groups.begin(), std::move(faulted));
  return diagnosis;
}

Diagnosis diagnose_cpu_process(SharedState& shared, TargetLink& link, int process) {
  const std::vector<Json> stacks = read_stacks(link, "", process);
  const auto in_kernel = std::find_if(
      stacks.begin(), stacks.end(), [&](const Json& stack) { return !python_frames(shared, stack).empty(); });
  Diagnosis diagnosis;
  if (in_kernel == stacks.end()) {
    diagnosis.kind = Diagnosis::Kind::kIdle;
    diagnosis.reason = fmt::format("No kernel with Python lines is running in process {}", process);
    const Json launch = unrecorded_launch(fmt::format("process {}", process), "cpu", "CPU");
    for (const Json& stack : stacks) add_cpu_thread(diagnosis, launch, stack, native_frames(stack));
    if (diagnosis.groups.empty()) fail("the native debugger finds no thread in process {}", process);
    return diagnosis;
  }
  const bool openmp = std::any_of(stacks.begin(), stacks.end(), is_openmp_thread);
  const Json launch = unrecorded_launch(python_frames(shared, *in_kernel).back().function, "cpu",
                                        openmp ? "OpenMP" : "Serial");
  for (const Json& stack : stacks) {
    std::vector<Frame> frames = python_frames(shared, stack);
    if (!frames.empty() || is_openmp_thread(stack))
      add_cpu_thread(diagnosis, launch, stack, std::move(frames));
  }
  return diagnosis;
}

}  // namespace pkdb
