// The commands on frames and their source.
#include <algorithm>

#include "engine/commands/commands.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

void backtrace(Session& session, const std::string& argument) {
  const KernelStop& stop = session.kernel_stop();
  session.console().write(argument == "all" ? describe_stack(stop.frames())
                                            : describe_folded_stack(stop.frames(), stop.selected()));
}

void backtrace_at_host(Session& session, const std::string& argument) {
  session.target().host_command(argument == "all" ? "where" : std::string(trim("where " + argument)));
}

template <bool upwards>
void change_frame(Session& session, const std::string& argument) {
  KernelStop& stop = session.kernel_stop();
  const size_t room = upwards ? stop.frames().size() - 1 - stop.selected() : stop.selected();
  if (room == 0) fail("{} frame", upwards ? "Oldest" : "Newest");
  const std::optional<int64_t> count = argument.empty() ? 1 : parse_integer(argument);
  if (!count) fail("Invalid frame count ({})", argument);
  const size_t steps = std::min(static_cast<size_t>(*count), room);  // A negative count goes all the way.
  stop.select(upwards ? stop.selected() + steps : stop.selected() - steps);
  session.next_line_to_list = 0;
  session.console().write(describe_location(session.shared(), stop.frame()));
}

const SourceFile& selected_source(Session& session) {
  const Frame& frame = session.kernel_stop().frame();
  const SourceFile& source = session.shared().evaluator.source(frame.file, frame.function);
  if (source.lines.empty()) fail("The source of {} cannot be read", frame.describe());
  return source;
}

// In pdb's form.
void print_lines(Session& session, int first, int last) {
  const Frame& frame = session.kernel_stop().frame();
  const SourceFile& source = selected_source(session);
  const std::map<int, Breakpoint>& breakpoints = session.shared().breakpoints.all();
  for (int line = first; line <= last; ++line) {
    if (static_cast<size_t>(line) > source.lines.size()) return session.console().line("[EOF]");
    const bool marked = std::any_of(breakpoints.begin(), breakpoints.end(), [&](const auto& entry) {
      return entry.second.file == frame.file && entry.second.line == line;
    });
    const std::string& text = source.lines[line - 1];
    session.console().line(fmt::format(
        "{:<4}{}{}\t{}", fmt::format("{:>3}", line), marked ? 'B' : ' ', line == frame.line ? "->" : "",
        session.console().highlight(text.substr(0, text.find_last_not_of(" \t\r\n") + 1))));
    session.next_line_to_list = line + 1;
  }
}

void list_source(Session& session, const std::string& argument) {
  const auto number = [&](const std::string& text) {
    const std::optional<int64_t> value = parse_integer(trim(text));
    if (!value || *value < 0 || *value > INT32_MAX / 4) fail("Error in argument: '{}'", argument);
    return static_cast<int>(*value);
  };
  int first = session.next_line_to_list;
  int last = 0;
  if (const std::vector<std::string> parts = split(argument, ','); parts.size() == 2) {
    first = std::max(number(parts[0]), 1);
    last = number(parts[1]) < first ? first + number(parts[1]) : number(parts[1]);
  } else if (!argument.empty() || first == 0) {
    first = std::max(
        (argument.empty() || argument == "." ? session.kernel_stop().frame().line : number(argument)) - 5, 1);
  }
  print_lines(session, first, last != 0 ? last : first + 10);
}

void list_function(Session& session, const std::string& /*argument*/) {
  const SourceFile& source = selected_source(session);
  const Frame& frame = session.kernel_stop().frame();
  const SourceFunction* function = nullptr;
  for (const SourceFunction& each : source.functions) {
    if (each.name == frame.function && each.first <= frame.line && frame.line <= each.last) function = &each;
  }
  print_lines(session, function != nullptr ? function->first : 1,
              function != nullptr ? function->last : static_cast<int>(source.lines.size()));
}

}  // namespace

CommandGroup stack_commands() {
  return {
      "Stack and source",
      {
          {{"backtrace", "bt", "where", "w"},
           "[all]",
           "Show the stack. In a kernel: its frames, innermost first, then the host's frames at the launch, "
           "then the main thread's if another thread launched. A run of library frames is one line, except "
           "with all.",
           backtrace_at_host,
           backtrace},
          {{"up", "u"}, "[COUNT]", "Select the caller's frame.", to_agent, change_frame<true>},
          {{"down", "d"}, "[COUNT]", "Select the callee's frame.", to_agent, change_frame<false>},
          {{"list", "l"},
           "[LINE | FIRST, LAST | .]",
           "Show eleven lines of source, or the next eleven.",
           to_agent,
           list_source},
          {{"longlist", "ll"}, "", "Show the selected function's source.", to_agent, list_function},
          {{"source"}, "EXPRESSION", "Show an object's source.", to_agent, nullptr},
          {{"exceptions"},
           "[NUMBER]",
           "List or select the chained exceptions of a post-mortem (Python 3.13 and later).",
           to_agent,
           nullptr},
      }};
}

}  // namespace pkdb
