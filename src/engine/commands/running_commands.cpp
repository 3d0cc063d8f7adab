// The commands that set the program going, or end it.
#include "engine/commands/commands.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

template <Motion motion>
void move_kernel(Session& session, const std::string& argument) {
  // A slip such as `c + 1` must not lose the stop.
  if (!argument.empty()) fail("This command takes no argument; to run the line as Python, put ! before it");
  session.target().resume_kernel(motion);
}

void skip_access(Session& session, const std::string& argument) {
  const std::optional<Finding>& finding = session.kernel_stop().finding();
  if (!finding || !finding->can_be_skipped)
    fail("This stop is not at a load or store that is out of bounds, so there is nothing to skip");
  move_kernel<Motion::kSkip>(session, argument);
}

void run_until(Session& session, const std::string& argument) {
  const std::optional<int64_t> line = argument.empty() ? 0 : parse_integer(argument);
  if (!line || *line > INT32_MAX) fail("Error in argument: '{}'", argument);
  if (!argument.empty() && *line <= session.kernel_stop().frame().line) {
    fail("\"until\" line number is smaller than current line number");
  }
  session.target().resume_kernel(Motion::kUntil, static_cast<int>(*line));
}

void finish_at_host(Session& session, const std::string& argument) {
  session.target().host_command(std::string(trim("return " + argument)));
}

void restart(Session& session, const std::string& argument) {
  if (const Program& program = session.targets().all()[0]->program(); program.inspects() || program.guest)
    fail("pkdb did not start this program, so it cannot start it again");
  session.restart(argument.empty() ? std::nullopt : std::optional(split_quoted(argument)));
}

void run_or_restart(Session& session, const std::string& argument) {
  if (!argument.empty() || session.target().host().reason() != StopReason::kEntry)
    return restart(session, argument);
  session.target().host_command("continue");
}

void detach(Session& session, const std::string& argument) {
  if (!argument.empty()) fail("detach takes no argument");
  if (session.shared().settings.checks.kinds != 0)
    session.shared().coverage.note_unseen("whatever ran after detach");
  session.targets().detach();
}

void quit(Session& session, const std::string& argument) {
  if (!argument.empty()) fail("quit takes no argument; to run the line as Python, put ! before it");
  session.targets().quit();
}

}  // namespace

CommandGroup running_commands() {
  return {"Running",
          {
              {{"run"},
               "[ARGUMENT...]",
               "At the first stop, with no arguments: start the program. Otherwise as restart.",
               run_or_restart,
               restart,
               true},
              {{"restart"},
               "[ARGUMENT...]",
               "Start the program again in a new process, keeping the breakpoints.",
               restart,
               restart,
               true},
              {{"continue", "c", "cont"},
               "",
               "Run to the next breakpoint.",
               to_agent,
               move_kernel<Motion::kContinue>,
               true},
              {{"skip"},
               "",
               "At a bounds finding: as continue, but leave that one access out. A load gives 0.",
               nullptr,
               skip_access,
               true},
              {{"step", "s"},
               "",
               "Run to the next statement, going into calls and into a launch's kernel.",
               to_agent,
               move_kernel<Motion::kStep>,
               true},
              {{"next", "n"},
               "",
               "Run to the next statement of the selected function or its caller.",
               to_agent,
               move_kernel<Motion::kNext>,
               true},
              {{"return", "r"},
               "",
               "Run until the selected function is about to return, and show its value.",
               to_agent,
               move_kernel<Motion::kReturn>,
               true},
              {{"finish"},
               "",
               "As return, except that after a kernel's helper it stops in the caller.",
               finish_at_host,
               move_kernel<Motion::kFinish>,
               true},
              {{"until", "unt"},
               "[LINE]",
               "Run to a greater line of the selected function, or to LINE or beyond.",
               to_agent,
               run_until,
               true},
              {{"jump", "j"}, "LINE", "Set the next line to run.", to_agent, nullptr, true},
              {{"detach"},
               "",
               "Let the program run on alone. pkdb waits for its end and exits with its status.",
               detach,
               detach,
               true},
              {{"quit", "q", "exit"}, "", "End the program, and pkdb.", quit, quit, true},
          }};
}

}  // namespace pkdb
