// The commands on the breakpoint table. They are the same at every prompt, and answer in pdb's words.
#include "engine/commands/commands.hpp"
#include "engine/commands/places.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

void check_condition(Session& session, const std::string& condition) {
  try {
    session.shared().evaluator.ask(evaluator::Syntax{condition});
  } catch (const Error& error) {
    fail("Invalid condition {}: {}", condition, error.what());
  }
}

void list_breakpoints(Session& session) {
  const std::map<int, Breakpoint>& all = session.shared().breakpoints.all();
  if (!all.empty()) session.console().line("Num Type         Disp Enb   Where");
  for (const auto& entry : all) session.console().line(entry.second.describe());
}

template <bool temporary>
void set_breakpoint(Session& session, const std::string& typed) {
  if (typed.empty()) return list_breakpoints(session);
  const auto [option, after_option] = split_first_word(typed);
  const bool in_tracer = option == "-trace";
  if (in_tracer && after_option.empty()) fail("The place is missing, as in: break -trace 12");
  std::string argument = in_tracer ? after_option : typed;
  std::vector<uint64_t> ranks = take_ranks(session, argument);
  // Each rank uses a temporary one up for itself.
  if (temporary && ranks.empty() && session.targets().are_ranks()) ranks = session.targets().rank_numbers();
  const auto [where, condition] = split_condition(argument);
  if (condition && condition->empty()) fail("The condition is missing, as in: break {} if i == 5", where);
  if (condition) check_condition(session, *condition);
  Place place;
  try {
    place = resolve_place(session, where);
  } catch (const NotInFile& error) {
    // The one refusal that pdb prints without its stars.
    if (error.lacks() != evaluator::Lack::kLine) throw;
    return session.console().line(error.what());
  }
  const Breakpoint& added = session.shared().breakpoints.add({.file = place.file,
                                                              .line = place.line,
                                                              .function = place.function,
                                                              .in_kernel = place.in_kernel && !in_tracer,
                                                              .in_tracer = in_tracer,
                                                              .temporary = temporary,
                                                              .condition = condition.value_or(""),
                                                              .ranks = std::move(ranks)});
  const KernelStop* const stop = session.target().kernel_stop();
  if (stop == nullptr)
    return session.console().line(fmt::format("Breakpoint {} at {}:{}", added.id, added.file, added.line));
  const std::string file = added.file == stop->frame().file ? "" : " of " + base_name(added.file);
  session.console().line(fmt::format("Breakpoint set at line {}{}", added.line, file));
  if (added.in_kernel && session.target().debug_launch() == nullptr) {
    session.console().line("This launch runs the optimised kernel, so it applies from the next launch.");
  }
}

// A mistake in one number does not keep the others from being acted on.
template <class Action>
void for_each_numbered(Session& session, const std::string& numbers, Action action) {
  for (const std::string& number : split_words(numbers)) {
    try {
      action(session.shared().breakpoints.numbered(number));
    } catch (const Error& error) {
      session.console().error(error.what());
    }
  }
}

std::string all_numbers(Session& session) {
  std::string numbers;
  for (const auto& entry : session.shared().breakpoints.all()) numbers += fmt::format("{} ", entry.first);
  return numbers;
}

template <bool enabled>
void switch_breakpoints(Session& session, const std::string& argument) {
  for_each_numbered(session, argument.empty() ? all_numbers(session) : argument, [&](Breakpoint& breakpoint) {
    breakpoint.enabled = enabled;
    session.console().line((enabled ? "Enabled " : "Disabled ") + breakpoint.title());
  });
}

std::string numbers_at(Session& session, const std::string& where) {
  const std::string line = where.substr(where.rfind(':') + 1);
  if (!parse_integer(trim(line))) fail("Invalid line number ({})", line);
  const Place place = resolve_place(session, where);
  std::string numbers;
  bool any_in_file = false;
  for (const auto& [id, breakpoint] : session.shared().breakpoints.all()) {
    any_in_file = any_in_file || breakpoint.file == place.file;
    if (breakpoint.file == place.file && breakpoint.line == place.line) numbers += fmt::format("{} ", id);
  }
  if (!any_in_file) fail("There are no breakpoints in {}", place.file);
  if (numbers.empty()) fail("There is no breakpoint at {}:{}", place.file, place.line);
  return numbers;
}

void delete_breakpoints(Session& session, const std::string& argument) {
  const std::string numbers = argument.empty()                          ? all_numbers(session)
                              : argument.find(':') != std::string::npos ? numbers_at(session, argument)
                                                                        : argument;
  for_each_numbered(session, numbers, [&](const Breakpoint& breakpoint) {
    session.console().line("Deleted " + breakpoint.title());
    session.shared().breakpoints.remove(breakpoint.id);
  });
}

void clear_breakpoints(Session& session, const std::string& argument) {
  if (argument.empty()) {
    const std::string answer(trim(session.next_line("Clear all breaks? ").value_or("no")));
    if (answer != "y" && answer != "yes" && answer != "Y" && answer != "YES") return;
  }
  delete_breakpoints(session, argument);
}

void set_condition(Session& session, const std::string& argument) {
  const auto [number, condition] = split_first_word(argument);
  Breakpoint& breakpoint = session.shared().breakpoints.numbered(number);
  if (!condition.empty()) check_condition(session, condition);
  breakpoint.condition = condition;
  session.console().line(condition.empty()
                             ? fmt::format("Breakpoint {} is now unconditional.", breakpoint.id)
                             : fmt::format("New condition set for breakpoint {}.", breakpoint.id));
}

void set_ignore_count(Session& session, const std::string& argument) {
  const auto [number, count_text] = split_first_word(argument);
  Breakpoint& breakpoint = session.shared().breakpoints.numbered(number);
  const std::optional<int64_t> count = count_text.empty() ? 0 : parse_integer(count_text);
  if (!count) fail("Invalid argument: {}", argument);
  breakpoint.ignore = std::max<int64_t>(*count, 0);
  session.console().line(
      *count > 0
          ? fmt::format("Will ignore next {} of breakpoint {}.", counted(*count, "crossing"), breakpoint.id)
          : fmt::format("Will stop next time breakpoint {} is reached.", breakpoint.id));
}

void set_commands(Session& session, const std::string& argument) {
  Breakpoints& table = session.shared().breakpoints;
  const int id = [&] {
    try {
      return table.numbered(argument.empty() ? std::to_string(table.last_id()) : argument).id;
    } catch (const Error& error) {
      fail("cannot set commands: {}", error.what());
    }
  }();
  std::vector<std::string> commands;
  bool silent = false;
  while (commands.empty() || !resumes_program(commands.back())) {
    const std::string line(trim(session.next_line("(com) ").value_or("end")));
    if (line == "end") break;
    silent = silent || line == "silent";
    if (line != "silent" && !line.empty()) commands.push_back(line);
  }
  table.find(id)->commands = std::move(commands);
  table.find(id)->silent = silent;
}

}  // namespace

CommandGroup breakpoint_commands() {
  return {
      "Breakpoints",
      {
          {{"break", "b"},
           "[-trace] [PLACE [if CONDITION]]",
           "Stop at a place: LINE, FILE:LINE or a function's name, in host or kernel code. FILE may be the "
           "end of a loaded file's path. With no place, list the breakpoints. A condition is any Python "
           "expression, and may follow a comma instead. In a kernel it may also name the host's variables "
           "and $launch, the count of that kernel's launches. "
           "With -trace, a line of CuTe DSL code stops Python while the DSL traces it, and not the device.",
           set_breakpoint<false>,
           set_breakpoint<false>},
          {{"tbreak"},
           "[PLACE [if CONDITION]]",
           "As break, but the breakpoint is deleted when it is first hit.",
           set_breakpoint<true>,
           set_breakpoint<true>},
          {{"condition"},
           "NUMBER [CONDITION]",
           "Give a breakpoint a condition, or take it away.",
           set_condition,
           set_condition},
          {{"ignore"},
           "NUMBER [COUNT]",
           "Pass over the breakpoint's next COUNT stops.",
           set_ignore_count,
           set_ignore_count},
          {{"commands"},
           "[NUMBER]",
           "Give the commands to run at a breakpoint, a line each, up to end or one that resumes the "
           "program. With "
           "silent among them, the stop is not shown.",
           set_commands,
           set_commands},
          {{"clear", "cl"},
           "[NUMBER... | FILE:LINE]",
           "Delete breakpoints; with no argument, all of them, after asking.",
           clear_breakpoints,
           clear_breakpoints},
          {{"delete"},
           "[NUMBER... | FILE:LINE]",
           "As clear, without asking.",
           delete_breakpoints,
           delete_breakpoints},
          {{"enable"},
           "[NUMBER...]",
           "Switch breakpoints on.",
           switch_breakpoints<true>,
           switch_breakpoints<true>},
          {{"disable"},
           "[NUMBER...]",
           "Switch breakpoints off.",
           switch_breakpoints<false>,
           switch_breakpoints<false>},
      }};
}

}  // namespace pkdb
