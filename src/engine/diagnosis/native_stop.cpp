#include "engine/diagnosis/native_stop.hpp"

#include <algorithm>

#include "debuginfo/call_arguments.hpp"
#include "engine/diagnosis/report.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

// `index` is one number, counted through the whole extent, or up to three coordinates.
Extent index_within(const std::vector<int64_t>& index, const Extent& size, const char* what) {
  Extent at = {0, 0, 0};
  std::copy_n(index.begin(), std::min(index.size(), at.size()), at.begin());
  if (index.size() == 1) at = coordinates_in(size, at[0]);
  if (index.size() > at.size() || at[0] >= size[0] || at[1] >= size[1] || at[2] >= size[2])
    fail("There is no such {}: there are ({},{},{}) of them", what, size[0], size[1], size[2]);
  return at;
}

// An array that a helper is given by name is the caller's own, so it is as well known there.
Variables arrays_passed(const Frame& callee, const Frame& caller, const Variables& known) {
  const auto position = [](const Frame& frame) {
    return debuginfo::Frame{frame.function, frame.file, static_cast<uint32_t>(frame.line)};
  };
  const auto is_array = [](const launches::Variable& each) { return values::Array::matches(each.value); };
  Variables arrays;
  if (std::none_of(known.begin(), known.end(), is_array)) return arrays;
  for (const auto& [parameter, name] : debuginfo::passed_names(position(callee), position(caller))) {
    for (const launches::Variable& each : known) {
      if (each.name == name && is_array(each)) arrays.push_back({parameter, each.value});
    }
  }
  return arrays;
}

}  // namespace

NativeStop::NativeStop(SharedState& shared, TargetLink& link, Diagnosis diagnosis)
    : shared_(shared), link_(link), diagnosis_(std::move(diagnosis)) {
  cause_ = diagnosis_.kind;
  const StackGroup& first = diagnosis_.groups.at(0);
  focus_on(first, first.members.empty() ? 0 : first.members[0].first);
}

void NativeStop::focus_on(const StackGroup& group, uint64_t thread) {
  group_ = &group;
  focus_ = thread;
  launch_ = common_part(group.launch);
  const evaluator::Context context{.frames = group.launch.host,
                                   .own_frames = group.launch.host.size(),
                                   .has_run_on = group.launch.count != 0 && !group.launch.running,
                                   .arguments = std::make_optional<Json>(group.launch.arguments)};
  context_ = std::make_shared<EvaluationContext>(EvaluationContext{&link_, context});
  frames_ = stack_of(group);
  selected_ = 0;
}

Variables NativeStop::unrecorded_locals(const Frame& frame, const Variables& known) const {
  Variables variables;
  const SourceFunction* const function =
      frame.file.empty() ? nullptr : shared_.evaluator.source(frame.file).function_at(frame.line);
  if (function == nullptr) return variables;
  for (const std::string& name : function->locals) {
    const auto covers = [&](const launches::Variable& each) { return split(each.name, '.')[0] == name; };
    if (std::any_of(known.begin(), known.end(), covers)) continue;
    variables.push_back({name, values::Absent{}});
  }
  return variables;
}

std::vector<Frame> NativeStop::stack_of(const StackGroup& group) const {
  std::vector<Frame> frames = group.frames;
  const Frame& outermost = group.frames.back();
  const SourceFunction* const kernel =
      outermost.file.empty() ? nullptr : shared_.evaluator.source(outermost.file).function_at(outermost.line);
  Variables callers;
  for (size_t i = frames.size(); i-- > 0;) {
    Frame& frame = frames[i];
    // Every frame sees the launch's arguments, but a helper's own names hide them.
    const bool in_kernel = kernel == nullptr || (frame.file == outermost.file &&
                                                 kernel->first <= frame.line && frame.line <= kernel->last);
    Variables variables = group.launch.arguments;
    Variables own = in_kernel ? Variables() : arrays_passed(frame, frames[i + 1], callers);
    for (launches::Variable& variable : unrecorded_locals(frame, in_kernel ? variables : own))
      own.push_back(std::move(variable));
    for (const launches::Variable& variable : own)
      std::erase_if(variables, [&](const launches::Variable& each) {
        return split(each.name, '.')[0] == variable.name;
      });
    variables.insert(variables.end(), own.begin(), own.end());
    frame.scope = {.variables = variables, .file = frame.file, .launch = group.launch.count};
    if (!group.launch.host.empty()) frame.scope.frame = 0;
    callers = std::move(variables);
  }
  frames = shared_.generated.with_origins(std::move(frames));
  for (Frame& frame : host_frames(group.launch.host, group.launch.count)) frames.push_back(std::move(frame));
  return frames;
}

// In the focus's kernel.
const StackGroup* NativeStop::group_of(uint64_t thread) const {
  for (const StackGroup& group : diagnosis_.groups) {
    const auto holds = [&](const ThreadRun& run) { return thread - run.first < run.count; };
    if (group.kernel.id == group_->kernel.id &&
        std::any_of(group.members.begin(), group.members.end(), holds))
      return &group;
  }
  return nullptr;
}

std::string NativeStop::diagnosis() {
  return describe_diagnosis(shared_, diagnosis_);
}

std::string NativeStop::survey() {
  return describe_groups(shared_, diagnosis_, diagnosis_.groups.size());
}

std::string NativeStop::describe_focus() {
  return describe_thread(*group_, focus_);
}

std::vector<KernelThread> NativeStop::threads() {
  const uint64_t count = on_gpu() ? group_->kernel.block_size() : diagnosis_.host_threads.size();
  const uint64_t first = on_gpu() ? focus_ - focus_ % count : 0;
  const std::vector<Frame>& own = frames_;
  std::vector<KernelThread> threads;
  for (uint64_t number = first; number < first + count; ++number) {
    const StackGroup* const group = group_of(number);
    KernelThread thread{.number = static_cast<uint32_t>(number - first), .is_focus = number == focus_};
    if (group != nullptr && describe_stack(group->frames) == describe_stack(group_->frames)) {
      thread.frames = own;
    } else if (group == nullptr) {
      thread.standing = "<finished>";
    } else {
      const Frame& frame = group->frames[0];
      thread.standing =
          frame.line > 0 ? fmt::format("<at line {}>", frame.line) : "<in " + frame.function + ">";
    }
    threads.push_back(std::move(thread));
  }
  if (threads.empty()) threads.push_back({.is_focus = true, .frames = own});
  return threads;
}

uint64_t NativeStop::active_threads() {
  uint64_t count = 0;
  for (const StackGroup& group : diagnosis_.groups) {
    // On a GPU the thread that faulted is also in the group of the place where it stopped.
    if (group.kernel.id != group_->kernel.id || (on_gpu() && group.label.empty())) continue;
    for (const ThreadRun& run : group.members) count += run.count;
  }
  return count;
}

void NativeStop::focus_native_debugger() {
  if (group_->members.empty()) return;
  if (on_gpu()) {
    link_.request(native::InspectThread{.focus = group_->kernel.thread_at(focus_)});
  } else {
    link_.request(native::FocusHostThread{diagnosis_.host_threads.at(focus_)});
  }
}

bool NativeStop::focus_thread(uint32_t number) {
  const uint64_t count = on_gpu() ? group_->kernel.block_size() : diagnosis_.host_threads.size();
  if (count == 0) fail("The threads of this launch are not known");
  if (number >= count) fail("There is no thread {}: they are 0 to {}", number, count - 1);
  const uint64_t thread = (on_gpu() ? focus_ - focus_ % count : 0) + number;
  const StackGroup* const group = group_of(thread);
  if (group == nullptr) fail("Thread {} has finished", number);
  focus_on(*group, thread);
  return false;
}

bool NativeStop::focus_gpu_thread(const std::vector<int64_t>& block, const std::vector<int64_t>& thread) {
  const GpuKernel& kernel = group_->kernel;
  const uint64_t number =
      kernel.number(index_within(block, kernel.grid, "block"), index_within(thread, kernel.block, "thread"));
  const StackGroup* const group = group_of(number);
  if (group == nullptr) fail("The thread at {} has finished, or has not started", kernel.describe(number));
  focus_on(*group, number);
  return false;
}

void NativeStop::refuse(const char* what) const {
  if (launch_.count == 0) fail("pkdb did not build this kernel for debugging, so it {}", what);
  fail(
      "This launch runs the optimised kernel, which {}. `break {}:{}` stops there from the next launch, or "
      "after `restart`.",
      what, base_name(frames_[0].file), frames_[0].line);
}

bool NativeStop::focus_iteration(const std::vector<int64_t>& /*index*/) {
  refuse("does not record its iterations");
}

void NativeStop::resume(Motion motion, int /*line*/) {
  if (motion == Motion::kContinue || motion == Motion::kDetach) return;
  if (diagnosis_.kind == StopCause::kFault)
    fail(
        "A kernel cannot be stepped past a fault; `continue` lets the program fail, and `restart` runs it "
        "again");
  refuse("cannot be stepped");
}

}  // namespace pkdb
