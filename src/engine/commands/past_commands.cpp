// The commands that go back in a launch.
#include "engine/commands/commands.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

void step_back(Session& session, const std::string& argument) {
  if (!argument.empty()) fail("back takes no argument; an empty line repeats it");
  session.target().travel({Travel::Kind::kBack});
}

void show_history(Session& session, const std::string& expression) {
  if (expression.empty()) fail("Usage: history NAME");
  session.shared().evaluator.ask(evaluator::Syntax{expression});
  session.target().travel({.kind = Travel::Kind::kHistory, .text = expression});
}

void rewind_launch(Session& session, const std::string& argument) {
  const std::vector<int64_t> index = parse_index(argument);
  if (index.empty() && !argument.empty())
    fail("'{}' is not an iteration or a program; give a number, or a tuple of them", argument);
  if (session.target().stop_cause() != StopCause::kFault)
    return session.target().travel({.kind = Travel::Kind::kRewind, .index = index});
  if (!index.empty()) fail("At a fault, `rewind` alone comes first: it stops at the bad access");
  if (session.target().program().inspects()) fail("`rewind` needs a program that pkdb has started");
  session.replay_aside();
}

void capture_launch(Session& session, const std::string& file) {
  if (file.empty()) fail("Usage: capture FILE");
  if (session.target().program().inspects()) fail("`capture` needs a program that pkdb has started");
  session.console().line(save_launch(session.shared(), session.kernel_stop(), file));
}

}  // namespace

CommandGroup past_commands() {
  return {"Going back",
          {
              {{"back"},
               "",
               "Go to the followed iteration's previous statement, with the values that it had. Forward "
               "steps return to the present.",
               nullptr,
               step_back,
               true},
              {{"history"},
               "NAME",
               "Show each value that a variable has had in this iteration, oldest first, with its line.",
               nullptr,
               show_history},
              {{"rewind"},
               "[N]",
               "Start this launch again from its inputs, and stop at the first statement of the followed "
               "iteration, or of iteration or program N. At a fault, repeat it elsewhere under the bounds "
               "check.",
               nullptr,
               rewind_launch,
               true},
              {{"capture"},
               "FILE",
               "Save this launch, with its sources and inputs, for `pkdb replay`.",
               to_agent,
               capture_launch},
          }};
}

}  // namespace pkdb
