// The requests on threads and their frames.
#include "dap/adapter.hpp"
#include "engine/ranks/survey.hpp"
#include "support/text.hpp"

namespace pkdb::dap {
namespace {

constexpr size_t kMostSingleThreads = 16;

Json list_threads(Adapter& adapter, const Arguments& /*arguments*/) {
  Json threads = Json::array();
  if (!adapter.session) return {{"threads", threads}};
  Targets& targets = adapter.session->targets();
  for (const auto& target : targets.all()) {
    if (target->state() == Target::State::kEnded) continue;
    const std::string focus = target->kernel_stop() != nullptr ? target->kernel_stop()->describe_focus() : "";
    const std::string title = target->is_child()    ? fmt::format("Process {}", target->rank())
                              : targets.are_ranks() ? fmt::format("Rank {}", target->rank())
                                                    : "";
    const std::string name = fmt::format("{}{}{}", title, title.empty() || focus.empty() ? "" : ": ", focus);
    threads.push_back({{"id", adapter.thread_of(*target)}, {"name", name.empty() ? "Python" : name}});
  }
  for (size_t i = 0; i < adapter.groups.size(); ++i)
    threads.push_back({{"id", 2 + i}, {"name", adapter.groups[i].name}});
  return {{"threads", threads}};
}

Json stack_trace(Adapter& adapter, const Arguments& arguments) {
  const int thread = arguments.number("threadId");
  Target& target = adapter.target_of(thread);
  if (!adapter.view_of(target).stopped) fail("This thread is running");
  const ThreadGroup* const group = adapter.group_of(thread);
  const std::optional<uint32_t> member = group != nullptr ? group->member : std::nullopt;
  const std::vector<Frame> frames =
      group == nullptr || member ? frames_of(target, member) : std::vector<Frame>();
  const size_t first = arguments.number("startFrame", 0);
  const size_t levels = arguments.number("levels", 0);
  Json shown = Json::array();
  for (size_t i = first; i < frames.size() && (levels == 0 || i < first + levels); ++i) {
    const Frame& frame = frames[i];
    const bool has_source = frame.line > 0 && frame.file.starts_with('/');
    shown.push_back({{"id", adapter.add_handle({target.rank(), member, i})},
                     {"name", frame.function},
                     {"line", has_source ? frame.line - 1 + adapter.first_line : 0},
                     {"column", has_source ? adapter.first_column : 0}});
    if (has_source) shown.back()["source"] = {{"name", base_name(frame.file)}, {"path", frame.file}};
  }
  return {{"stackFrames", shown}, {"totalFrames", frames.size()}};
}

Json list_scopes(Adapter& adapter, const Arguments& arguments) {
  Handle frame = adapter.handle(arguments.number("frameId"));
  Json scopes = Json::array();
  frame.subject = {.names = evaluator::Namespace::kLocals};
  scopes.push_back({{"name", "Locals"},
                    {"presentationHint", "locals"},
                    {"variablesReference", adapter.add_handle(frame)},
                    {"expensive", false}});
  Target& target = adapter.target_of(frame);
  if (target.kernel_stop() == nullptr && frames_of(target).at(frame.frame).function != "<module>") {
    frame.subject = {.names = evaluator::Namespace::kGlobals};
    scopes.push_back(
        {{"name", "Globals"}, {"variablesReference", adapter.add_handle(frame)}, {"expensive", false}});
  }
  return {{"scopes", scopes}};
}

Json exception_info(Adapter& adapter, const Arguments& arguments) {
  const Json& exception = adapter.view_of(adapter.target_of(arguments.number("threadId"))).exception;
  if (exception.is_null()) fail("This thread is not stopped by an exception");
  return exception;
}

}  // namespace

std::vector<Frame> frames_of(Target& target, std::optional<uint32_t> thread) {
  KernelStop* const stop = target.kernel_stop();
  if (stop == nullptr) return python_stack(target);
  if (!thread) return stop->frames();
  for (KernelThread& each : stop->threads()) {
    if (each.number != *thread || each.frames.empty()) continue;
    if (each.frames.back().in_kernel) {
      std::copy_if(stop->frames().begin(), stop->frames().end(), std::back_inserter(each.frames),
                   [](const Frame& frame) { return !frame.in_kernel; });
    }
    return std::move(each.frames);
  }
  return {};
}

std::vector<ThreadGroup> other_threads(KernelStop& stop) {
  const std::vector<KernelThread> threads = stop.threads();
  const bool one_by_one = !stop.on_gpu() && threads.size() <= kMostSingleThreads;
  std::vector<ThreadGroup> groups;
  std::map<std::string, std::vector<const KernelThread*>> by_place;
  for (const KernelThread& thread : threads) {
    if (thread.is_focus) continue;
    const std::string place = thread.frames.empty() ? thread.standing : thread.frames[0].describe();
    by_place[place].push_back(&thread);
    if (!one_by_one) continue;
    groups.push_back(
        {fmt::format("thread {}: {}", thread.number, thread.iteration.empty() ? place : thread.iteration),
         thread.frames.empty() ? std::nullopt : std::optional(thread.number)});
  }
  if (one_by_one) return groups;
  for (const auto& [place, members] : by_place) {
    groups.push_back(
        {fmt::format("{} from {}: {}", counted(members.size(), "thread"), members[0]->number, place),
         members[0]->frames.empty() ? std::nullopt : std::optional(members[0]->number)});
  }
  // At a probe, only the focused block's threads have frames. The rest of the grid is counted by line.
  if (stop.on_gpu() && stop.active_threads() > threads.size()) {
    for (const std::string& row : split(stop.survey(), '\n')) {
      if (row.starts_with("* ") || row.starts_with("  ")) groups.push_back({"grid: " + row.substr(2)});
    }
  }
  if (groups.size() > 2 * kMostSingleThreads) groups.resize(2 * kMostSingleThreads);
  return groups;
}

void select_frame(Target& target, size_t frame) {
  if (KernelStop* const stop = target.kernel_stop())
    return stop->select(std::min(frame, stop->frames().size() - 1));
  if (target.is_stopped()) inspect_program(target, questions::Select{frame});
}

Handlers stack_requests() {
  return {{"threads", list_threads},
          {"stackTrace", stack_trace},
          {"scopes", list_scopes},
          {"exceptionInfo", exception_info}};
}

}  // namespace pkdb::dap
