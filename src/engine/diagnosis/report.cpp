#include "engine/diagnosis/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr size_t kGroupsInDiagnosis = 12;
constexpr int kGeneratedLinesShown = 20;  // on each side

std::vector<Frame> whole_stack(const SharedState& shared, const StackGroup& group) {
  std::vector<Frame> frames = shared.generated.with_origins(group.frames);
  for (Frame& frame : host_frames(group.launch.host, 0)) frames.push_back(std::move(frame));
  return frames;
}

std::string headline(const SharedState& shared, const Diagnosis& diagnosis) {
  if (diagnosis.kind == StopCause::kIdle) return diagnosis.reason;
  const StackGroup& first = diagnosis.groups[0];
  const std::string& space = first.launch.space;
  const std::string& kernel = first.launch.kernel;
  if (diagnosis.kind == StopCause::kHang) return fmt::format("{} kernel hang in {}", space, kernel);
  if (diagnosis.is_only_suspected)
    return fmt::format("{} kernel fault, perhaps in {}: {}", space, kernel, diagnosis.reason);
  // It may be in one of the helpers that generated kernels call.
  const auto generated = std::ranges::find_if(
      first.frames, [&](const Frame& each) { return !shared.generated.origins_of(each).empty(); });
  const Frame& frame = generated != first.frames.end() ? *generated : first.frames[0];
  const std::string place = frame.line > 0 ? "at " + shared.generated.place_of(frame) : "in " + kernel;
  return fmt::format("{} kernel fault {}: {}", space, place, diagnosis.reason);
}

std::string describe_argument(const Json& value) {
  if (values::Absent::matches(value)) return "<not recorded>";
  if (values::Constant::matches(value)) return value.get<values::Constant>().text;
  const auto array = value.get<values::Array>();
  return fmt::format("{}[{}]", array.dtype, fmt::join(array.shape, ", "));
}

std::string describe_launch(const RecordedLaunch& launch, bool with_arguments) {
  std::string text;
  std::vector<std::string> arguments;
  for (const launches::Variable& each : launch.arguments)
    arguments.push_back(each.name + "=" + describe_argument(each.value));
  if (with_arguments && !arguments.empty())
    text += fmt::format("  arguments: {}\n", fmt::join(arguments, ", "));
  if (!launch.detail.empty()) text += "  " + launch.detail + "\n";
  return text;
}

// The user has never seen a kernel that torch.compile wrote, so its lines mean nothing without their text.
std::string generated_source(SharedState& shared, const StackGroup& group) {
  if (!is_generated(shared, group)) return "";
  const Frame& frame = group.frames.back();
  const SourceFile& source = shared.evaluator.source(frame.file, frame.function);
  const SourceFunction* const function = source.function_at(frame.line);
  if (function == nullptr) return "";
  std::string text = fmt::format("  torch.compile generated this kernel, in {}:\n", frame.file);
  int first = frame.line;
  while (first > std::max(function->first, frame.line - kGeneratedLinesShown) &&
         !source.statement(first).starts_with("def ")) {
    --first;
  }
  for (int line = first; line <= std::min(function->last, frame.line + kGeneratedLinesShown); ++line) {
    const std::string& code = source.lines.at(line - 1);
    text += fmt::format("  {:>4} {:2} {}\n", line, line == frame.line ? "->" : "",
                        code.substr(0, code.find_last_not_of(" \t\r\n") + 1));
  }
  return text;
}

std::string describe_group(const SharedState& shared, const StackGroup& group) {
  std::string text = describe_stack(whole_stack(shared, group), "  ");
  if (group.label.empty() && !group.members.empty())
    text += "  " + describe_thread(group, group.members[0].first) + "\n";
  for (const std::string& note : group.notes) text += "  " + note + "\n";
  return text;
}

Json stack_as_json(const std::vector<Frame>& frames) {
  Json stack;
  for (const Frame& frame : frames) {
    stack.push_back({{"function", frame.function},
                     {"file", frame.line > 0 ? Json(frame.file) : Json()},
                     {"line", frame.line > 0 ? Json(frame.line) : Json()},
                     {"in_kernel", frame.in_kernel}});
    if (frame.of_main_thread) stack.back()["main_thread"] = true;
  }
  return stack;
}

Json locals_as_json(SharedState& shared, const KernelStop& stop) {
  const evaluator::Variables request{stop.frames()[0].scope, shared.settings.print_elements};
  Json locals = Json::object();
  try {
    for (const evaluator::Brief& each : shared.evaluator.ask(request, stop.context()).variables)
      locals[each.name] = each.text;
  } catch (const Error&) {
    return nullptr;  // The rest of the report is still true.
  }
  return locals;
}

Json group_as_json(const SharedState& shared, const StackGroup& group) {
  Json report = group.facts;
  uint64_t threads = 0;
  for (const ThreadRun& run : group.members) threads += run.count;
  report.update({{"kernel", group.launch.kernel}, {"threads", threads}, {"notes", group.notes}});
  if (!group.members.empty()) report["first_thread"] = describe_thread(group, group.members[0].first);
  report["stack"] = stack_as_json(whole_stack(shared, group));
  return report;
}

Json launch_as_json(const RecordedLaunch& launch) {
  if (launch.count == 0) return nullptr;
  Json report = {{"count", launch.count},
                 {"detail", launch.detail},
                 {"arguments", Json::object()},
                 {"policy", launch.policy}};
  for (const launches::Variable& each : launch.arguments) {
    Json& shown = report["arguments"][each.name] = describe_argument(each.value);
    if (!values::Array::matches(each.value)) continue;
    const auto array = each.value.get<values::Array>();
    shown = {{"dtype", array.dtype},
             {"shape", array.shape},
             {"strides", array.strides},
             {"address", fmt::format("{:#x}", array.address)}};
  }
  return report;
}

}  // namespace

bool is_generated(SharedState& shared, const StackGroup& group) {
  const Frame& frame = group.frames.back();
  if (!frame.file.ends_with(".py") || group.launch.device == Device::kCpu) return false;
  return std::ranges::any_of(shared.evaluator.source(frame.file, frame.function).lines,
                             [](const std::string& line) { return line.starts_with("@triton_heuristics."); });
}

std::string describe_thread(const StackGroup& group, uint64_t thread) {
  const std::string& kernel = group.launch.kernel;
  if (group.members.empty()) return kernel + ", thread unknown";
  return group.launch.device == Device::kCpu ? fmt::format("{}, thread {}", kernel, thread)
                                             : kernel + ", " + group.kernel.describe(thread);
}

std::string describe_groups(const SharedState& shared, const Diagnosis& diagnosis, size_t most) {
  std::string text;
  size_t shown = 0;
  for (const StackGroup& group : diagnosis.groups) {
    if (group.label.empty() || ++shown > most) continue;
    const bool elsewhere = group.kernel.id != diagnosis.groups[0].kernel.id;
    text +=
        group.label + (elsewhere ? " of " + group.launch.kernel : "") + ":\n" + describe_group(shared, group);
  }
  if (shown > most)
    text += fmt::format("... and {}; `threads` lists them all\n", counted(shown - most, "more place"));
  return text;
}

std::string describe_diagnosis(SharedState& shared, const Diagnosis& diagnosis) {
  const StackGroup& first = diagnosis.groups[0];
  const bool is_fault = diagnosis.kind == StopCause::kFault;
  std::string text = headline(shared, diagnosis) + "\n";
  text += is_fault ? describe_group(shared, first) : describe_groups(shared, diagnosis, kGroupsInDiagnosis);
  text += describe_launch(first.launch, is_fault) + generated_source(shared, first);
  for (const std::string& remark : diagnosis.remarks) text += "note: " + remark + "\n";
  if (const std::optional<Advice>& advice = diagnosis.advice)
    text += fmt::format("{}, {}:\n  {}\n", advice->purpose,
                        advice->is_for_prompt ? "type" : "run in the shell", advice->command);
  return text;
}

Json diagnosis_as_json(SharedState& shared, const Diagnosis& diagnosis) {
  const RecordedLaunch& launch = diagnosis.groups[0].launch;
  Json report = {{"kind", diagnosis.kind == StopCause::kHang    ? "hang"
                          : diagnosis.kind == StopCause::kFault ? "fault"
                                                                : "idle"},
                 {"headline", headline(shared, diagnosis)},
                 {"reason", diagnosis.kind == StopCause::kFault ? Json(diagnosis.reason) : Json()},
                 {"kernel", launch.kernel},
                 {"space", launch.space},
                 {"launch", launch_as_json(launch)},
                 {"remarks", diagnosis.remarks},
                 {"text", describe_diagnosis(shared, diagnosis)}};
  for (const StackGroup& group : diagnosis.groups) report["groups"].push_back(group_as_json(shared, group));
  if (const std::optional<Advice>& advice = diagnosis.advice)
    report["next"] = {{"command", advice->command}, {"at", advice->is_for_prompt ? "prompt" : "shell"}};
  return report;
}

Json finding_as_json(SharedState& shared, KernelStop& stop, const Finding& finding) {
  const launches::Launch& launch = stop.launch();
  const Json group = {{"kernel", launch.kernel},
                      {"threads", 1},
                      {"first_thread", stop.describe_focus()},
                      {"notes", finding.notes},
                      {"locals", locals_as_json(shared, stop)},
                      {"stack", stack_as_json(stop.frames())}};
  return {{"kind", "check"},
          {"headline", finding.headline},
          {"reason", name_of_finding(finding.kind)},
          {"kernel", launch.kernel},
          {"space", launch.space},
          {"launch", {{"count", launch.count}, {"policy", launch.policy}}},
          {"remarks", Json::array()},
          {"text", stop.diagnosis()},
          {"groups", Json::array({group})}};
}

Json finding_as_json(const agent::Found& found, const std::string& text) {
  const Json group = {
      {"kernel", found.subject},
      {"threads", 1},
      {"first_thread", found.subject},
      {"notes", found.notes},
      {"locals", Json::object()},
      {"stack", found.frames.empty() ? Json::array() : stack_as_json(host_frames(found.frames, 0))}};
  return {{"kind", "check"},
          {"headline", found.headline},
          {"reason", found.kind},
          {"kernel", found.subject},
          {"space", found.space},
          {"launch", nullptr},
          {"remarks", Json::array()},
          {"text", text},
          {"groups", Json::array({group})}};
}

void add_to_report(SharedState& shared, Json entry, const std::string& file) {
  shared.diagnoses.push_back(std::move(entry));
  try {
    write_report(file, shared.diagnoses);
  } catch (const Error& error) {
    shared.console.error(error.what());
  }
}

void write_report(const std::string& file, const std::vector<Json>& diagnoses, const Json& verdict) {
  Json report = {{"format_version", kReportFormat}, {"diagnoses", diagnoses}};
  if (!verdict.is_null()) report["verdict"] = verdict;
  std::ofstream out(file);
  out << report.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  if (!out.flush()) fail_errno("cannot write the report to " + file);
}

}  // namespace pkdb
