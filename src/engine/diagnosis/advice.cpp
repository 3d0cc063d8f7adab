#include "engine/diagnosis/advice.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "engine/diagnosis/report.hpp"

namespace pkdb {
namespace {

using launches::LaunchKind;
using ShellWords = std::vector<std::string>;

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view("_-+=/.,:@%").find(static_cast<char>(each)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char each : word) text += each == '\'' ? std::string("'\\''") : std::string(1, each);
  return text + "'";
}

// This run's command line, with `added` before its own options and none of the name `dropped`.
std::string rerun_command(const Program& program, const ShellWords& added = {},
                          std::string_view dropped = "") {
  ShellWords words = {"pkdb"};
  words.insert(words.end(), added.begin(), added.end());
  for (const auto& [name, value] : program.options) {
    if (name == dropped) continue;
    words.push_back(name);
    if (value) words.push_back(*value);
  }
  if (program.is_module || program.name.starts_with('-')) words.emplace_back(program.is_module ? "-m" : "--");
  if (program.replay.empty()) {
    words.push_back(program.name);
    words.insert(words.end(), program.arguments.begin(), program.arguments.end());
  } else {
    words.insert(words.begin() + 1, {"replay", program.replay});
  }
  std::ranges::transform(words, words.begin(), for_shell);
  return fmt::to_string(fmt::join(words, " "));
}

// It must name the file before the program has loaded it.
std::string place_to_break(const std::string& file, int line) {
  std::error_code ignored;
  const std::string folder = std::filesystem::current_path(ignored).string() + "/";
  return fmt::format("{}:{}", folder != "/" && file.starts_with(folder) ? file.substr(folder.size()) : file,
                     line);
}

Advice advise_breakpoint(const Program& program, std::string purpose, const std::string& where) {
  if (!program.batch) return {std::move(purpose), fmt::format("break {};; restart;; continue", where), true};
  ShellWords added = {"-c", "break " + where};
  const auto is_command = [](const Program::Option& each) { return each.name == "-c"; };
  if (std::ranges::none_of(program.options, is_command)) added.insert(added.end(), {"-c", "continue"});
  return {std::move(purpose), rerun_command(program, added, "--batch")};
}

Advice advise_bounds_check(const Program& program, std::string purpose, const std::string& checks) {
  if (program.batch) return {std::move(purpose), rerun_command(program, {"--check", checks}, "--check")};
  return {std::move(purpose), fmt::format("set check {};; restart;; continue", checks), true};
}

Advice advise_blocking(const Program& program, std::string purpose) {
  return {std::move(purpose), "CUDA_LAUNCH_BLOCKING=1 " + rerun_command(program)};
}

// For a kernel in which pkdb cannot stop.
Advice advise_on_host_line(const Program& program, const Diagnosis& fault) {
  const RecordedLaunch& launch = fault.groups[0].launch;
  auto own = std::ranges::find_if(launch.host, [](const launches::HostFrame& frame) {
    return frame.line > 0 && !frame.file.starts_with('<') && !is_library_file(frame.file);
  });
  if (own == launch.host.end()) own = launch.host.begin();
  if (own == launch.host.end())
    return advise_bounds_check(program, "To look for a bad index in the program's Python kernels", "bounds");
  const bool is_replay = launch.kind == LaunchKind::kCaptured;
  return advise_breakpoint(
      program,
      fmt::format("{} comes from {}. To stop there and look at its inputs",
                  is_replay ? "No kernel can stop in a CUDA graph, whose replay" : "The launch",
                  short_place(*own)),
      place_to_break(own->file, own->line));
}

Advice advise_in_kernel(SharedState& shared, const Program& program, const Diagnosis& fault) {
  const RecordedLaunch& launch = fault.groups[0].launch;
  const std::vector<Frame> origins = shared.generated.origins_of(fault.groups[0].frames[0]);
  const Frame& frame = origins.empty() ? fault.groups[0].frames[0] : origins[0];
  // Native host code has no policy, and launches kernels that have names and counts of their own.
  const bool is_one_kernel = launch.policy.kind != launches::PolicyKind::kUnknown;
  const bool was_checked =
      (shared.settings.checks.kinds_for({launch.kernel}) & CheckSettings::parse("bounds").kinds) != 0;
  if (fault.may_be_bad_index && launch.kind == LaunchKind::kPlain && !was_checked) {
    return advise_bounds_check(program, "To stop at the bad index, with the kernel's variables",
                               is_one_kernel ? "bounds in " + launch.kernel : "bounds");
  }
  if (launch.device != Device::kCpu && launch.count > 1 && !fault.launches_block)
    return advise_blocking(program, "An earlier launch of this kernel may be to blame. To learn which");
  const bool has_line = frame.line > 0 && frame.file.ends_with(".py");
  std::string where =
      has_line ? place_to_break(frame.file, frame.line) : place_to_break(launch.file, launch.line);
  if (is_one_kernel) where += fmt::format(" if $launch == {}", launch.count);
  return advise_breakpoint(program,
                           fmt::format("To stop {} this launch, with the kernel's variables",
                                       has_line ? "at that line in" : "at the start of"),
                           where);
}

// Neither the command line nor the launch is known.
Advice advise_outsider(const Diagnosis& fault) {
  const bool is_python = fault.groups[0].frames[0].file.ends_with(".py");
  if (is_python && fault.may_be_bad_index)
    return {"To stop at the bad index, with the kernel's variables", "pkdb --check bounds SCRIPT"};
  return {"To see the line that made the launch",
          is_python ? "pkdb SCRIPT" : "CUDA_LAUNCH_BLOCKING=1 pkdb SCRIPT"};
}

}  // namespace

Advice advise_on_fault(SharedState& shared, const Program& program, const Diagnosis& fault) {
  if (program.inspects()) return advise_outsider(fault);
  const RecordedLaunch& launch = fault.groups[0].launch;
  if (fault.is_only_suspected) return advise_blocking(program, "To learn which launch it is");
  if (launch.kind != LaunchKind::kPlain && is_generated(shared, fault.groups[0])) {
    return {"To meet the fault at your own line, without torch.compile",
            "TORCHDYNAMO_DISABLE=1 CUDA_LAUNCH_BLOCKING=1 " + rerun_command(program)};
  }
  if (launch.count == 0 && !fault.launches_block)
    return advise_blocking(program, "The launch may have come from an earlier line. To get the true one");
  const bool can_stop =
      launch.count != 0 && (launch.kind == LaunchKind::kPlain || launch.kind == LaunchKind::kNoBounds);
  return can_stop ? advise_in_kernel(shared, program, fault) : advise_on_host_line(program, fault);
}

}  // namespace pkdb
