// The commands on a kernel's threads and iterations.
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/commands/commands.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr uint32_t kLanesInWarp = 32;

void show_new_focus(Session& session, bool resumed) {
  if (resumed) return session.target().kernel_resumed();
  KernelStop& stop = session.kernel_stop();
  session.next_line_to_list = 0;
  session.console().write(stop.describe_focus() + "\n" + describe_location(session.shared(), stop.frame()));
}

std::string place_of_thread(const KernelThread& thread) {
  return thread.standing.empty() ? thread.frames.at(0).describe() : thread.standing;
}

void list_threads(Session& session, const std::string& /*argument*/) {
  KernelStop& stop = session.kernel_stop();
  if (stop.on_gpu())
    return session.console().write(stop.survey() + "Current thread: " + stop.describe_focus() + "\n");
  for (const KernelThread& thread : stop.threads()) {
    session.console().line(fmt::format("{} thread {}: {}{}", thread.is_focus ? '*' : ' ', thread.number,
                                       thread.iteration.empty() ? "" : thread.iteration + ", ",
                                       place_of_thread(thread)));
  }
}

void switch_thread(Session& session, const std::string& argument) {
  if (argument.empty()) return show_new_focus(session, false);
  const int64_t number = parse_integer(argument).value_or(-1);
  if (number < 0 || number > UINT32_MAX)
    fail("'{}' is not a thread's number; `threads` lists them", argument);
  show_new_focus(session, session.kernel_stop().focus_thread(static_cast<uint32_t>(number)));
}

template <Device device>
void switch_gpu_thread(Session& session, const std::string& argument) {
  KernelStop& stop = session.kernel_stop();
  if (stop.launch().device != device) {
    fail("This kernel runs on {}; use `{}`", stop.launch().space,
         stop.on_gpu() ? std::string(name_of(stop.launch().device)) + " thread BLOCK THREAD" : "thread N");
  }
  const auto [word, rest] = split_first_word(argument);
  if (word == "thread" && rest.empty()) return show_new_focus(session, false);
  const size_t end =
      std::min(rest.starts_with('(') ? rest.find(')') : rest.find_first_of(" \t("), rest.size());
  const std::vector<int64_t> block = parse_index(rest.substr(0, end));
  const std::vector<int64_t> thread = parse_index(rest.substr(end));
  if (word != "thread" || block.empty() || thread.empty())
    fail("Usage: {} thread BLOCK THREAD, each N or (X,Y,Z)", name_of(device));
  show_new_focus(session, stop.focus_gpu_thread(block, thread));
}

void switch_iteration(Session& session, const std::string& argument) {
  if (argument.empty()) return show_new_focus(session, false);
  const std::vector<int64_t> index = parse_index(argument);
  if (index.empty()) fail("'{}' is not an iteration; give a number, or a tuple of them", argument);
  show_new_focus(session, session.kernel_stop().focus_iteration(index));
}

void switch_program(Session& session, const std::string& argument) {
  if (session.kernel_stop().launch().policy.kind != launches::PolicyKind::kGrid)
    fail("Only Triton and Gluon kernels have programs; use `iteration N`");
  if (!argument.empty() && parse_index(argument).empty()) fail("Usage: program X [Y [Z]]");
  switch_iteration(session, argument);
}

// The thread's frame that matches the one selected in the focus; null if it is somewhere else.
const Frame* matching_frame(const KernelStop& stop, const KernelThread& thread) {
  if (!thread.standing.empty()) return nullptr;
  if (!stop.frame().in_kernel) return &stop.frame();
  if (stop.selected() >= thread.frames.size()) return nullptr;
  const Frame& frame = thread.frames[stop.selected()];
  return frame.function == stop.frame().function ? &frame : nullptr;
}

void parallel_print(Session& session, const std::string& expression) {
  KernelStop& stop = session.kernel_stop();
  const std::vector<KernelThread> threads = stop.threads();
  std::vector<evaluator::Scope> scopes;
  for (const KernelThread& thread : threads) {
    if (const Frame* const frame = matching_frame(stop, thread)) scopes.push_back(frame->scope);
  }
  const std::vector<evaluator::Result> results = evaluate_in_kernel(session, expression, scopes);
  const std::optional<std::string>& error = results.at(0).error;
  const auto same_error = [&](const evaluator::Result& each) { return each.error == error; };
  if (error && std::all_of(results.begin(), results.end(), same_error)) throw Error(*error);

  std::vector<std::pair<std::vector<uint64_t>, std::string>> rows;
  size_t next_result = 0;
  for (const KernelThread& thread : threads) {
    std::string text = thread.standing.empty() ? "<in another call>" : thread.standing;
    if (matching_frame(stop, thread) != nullptr) {
      const evaluator::Result& result = results.at(next_result++);
      text = result.error ? "*** " + *result.error : result.text.value_or("");
    }
    if (!stop.on_gpu() || rows.empty() || rows.back().second != text) rows.push_back({{}, text});
    rows.back().first.push_back(thread.number);
  }
  size_t width = 3;
  for (const auto& row : rows) width = std::max(width, number_ranges(row.first).size());
  session.console().line(fmt::format("{:>{}} | {}", "tid", width, expression));
  for (const auto& row : rows)
    session.console().line(fmt::format("{:>{}} | {}", number_ranges(row.first), width, row.second));
}

void where_am_i(Session& session, const std::string& /*argument*/) {
  KernelStop& stop = session.kernel_stop();
  // "yAx, iteration 7 of 9, thread 1" is turned round, to put the thread first.
  const std::string focus = stop.describe_focus();
  const size_t thread = focus.rfind(", thread ");
  const std::string current = thread == std::string::npos
                                  ? focus
                                  : fmt::format("{} ({})", focus.substr(thread + 9), focus.substr(0, thread));
  session.console().line(fmt::format("Location: {}:{}\nCurrent thread: {}\nActive threads: {}",
                                     base_name(stop.frame().file), stop.frame().line, current,
                                     stop.active_threads()));
  const std::optional<agent::RunningModule> running = stop.running_module();
  if (!running) return;
  session.console().line(running->paths.empty()
                             ? "Module: " + running->kind
                             : fmt::format("Module: {} ({} in {})", fmt::join(running->paths, " or "),
                                           running->kind, running->outermost));
}

void show_divergence(Session& session, const std::string& /*argument*/) {
  KernelStop& stop = session.kernel_stop();
  if (!stop.on_gpu()) fail("A CPU has no warps; `threads` shows where its threads stand");
  const std::vector<KernelThread> threads = stop.threads();
  const auto focus =
      std::find_if(threads.begin(), threads.end(), [](const KernelThread& each) { return each.is_focus; });
  const uint32_t lanes = stop.launch().device == Device::kHip ? 2 * kLanesInWarp : kLanesInWarp;
  const uint32_t warp = focus != threads.end() ? focus->number / lanes : 0;
  std::map<std::string, std::vector<uint64_t>> by_place;
  for (const KernelThread& thread : threads) {
    if (thread.number / lanes == warp) by_place[place_of_thread(thread)].push_back(thread.number % lanes);
  }
  session.console().line(
      fmt::format("Warp {} {}:", warp, by_place.size() == 1 ? "is converged" : "has diverged"));
  for (const auto& [place, members] : by_place) {
    session.console().line(
        fmt::format("  lane{} {}: {}", members.size() == 1 ? "" : "s", number_ranges(members), place));
  }
}

void why(Session& session, const std::string& /*argument*/) {
  session.console().write(session.kernel_stop().diagnosis());
}

}  // namespace

CommandGroup thread_commands() {
  return {
      "Threads and iterations",
      {
          {{"threads"},
           "",
           "List the threads that run the kernel; on a GPU, grouped by line.",
           nullptr,
           list_threads},
          {{"thread"},
           "[N]",
           "Focus on a thread; on a GPU, one of the focused block.",
           nullptr,
           switch_thread},
          {{"cuda"},
           "thread BLOCK THREAD",
           "Focus on a CUDA thread, running it forward to this line if need be. Each is N or (X,Y,Z).",
           nullptr,
           switch_gpu_thread<Device::kCuda>},
          {{"hip"},
           "thread BLOCK THREAD",
           "As cuda, on an AMD GPU (compiled, not run on hardware).",
           nullptr,
           switch_gpu_thread<Device::kHip>},
          {{"iteration"},
           "[N]",
           "Focus on an iteration, running forward to this line if it has not got there. N is an index, a "
           "tuple of "
           "them, or a league rank and a team thread.",
           nullptr,
           switch_iteration},
          {{"program"},
           "[X [Y [Z]]]",
           "Focus on a Triton or Gluon program, running forward to this line if it has not got there.",
           nullptr,
           switch_program},
          {{"parallel_print"},
           "EXPRESSION",
           "Show an expression in every stopped thread; on a GPU, in those of the focused block, with equal "
           "runs folded.",
           nullptr,
           parallel_print},
          {{"whereami"},
           "",
           "Show the place, the current thread, how many threads are active, and the PyTorch module whose "
           "call has made the launch.",
           nullptr,
           where_am_i},
          {{"divergence"}, "", "Show where the lanes of the focused warp stand.", nullptr, show_divergence},
          {{"why"}, "", "Diagnose this stop.", nullptr, why},
      }};
}

}  // namespace pkdb
