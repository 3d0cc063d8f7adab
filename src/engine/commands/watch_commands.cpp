// `watch`. Once it is set, a watchpoint is an entry of the breakpoint table like any other.
#include <algorithm>

#include "engine/commands/commands.hpp"
#include "probe/layout.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

evaluator::Located locate_elements(Session& session, const std::string& expression) {
  if (const KernelStop* const stop = session.target().kernel_stop())
    return session.shared().evaluator.ask(evaluator::Locate{expression, stop->frame().scope},
                                          stop->context());
  return session.target().link().ask_agent(questions::Locate{expression});
}

void watch_elements(Session& session, const std::string& argument) {
  const size_t joint = argument.find(" if ", std::min(argument.find(']'), argument.size()));
  const std::string condition(joint == std::string::npos ? "" : trim(argument.substr(joint + 4)));
  if (argument.empty()) fail("Give the elements to watch, as in: watch a[17], or watch a[10:20]");
  if (!condition.empty()) session.shared().evaluator.ask(evaluator::Syntax{condition});
  const Breakpoint& added = add_watchpoint(session, argument.substr(0, joint), condition);
  session.console().line(fmt::format("Watchpoint {} on {}", added.id, added.watched->text));
  say_if_unchecked(session);
}

}  // namespace

Breakpoint& add_watchpoint(Session& session, const std::string& expression, const std::string& condition) {
  const std::map<int, Breakpoint>& all = session.shared().breakpoints.all();
  const auto is_watchpoint = [](const auto& entry) { return entry.second.watched.has_value(); };
  if (std::count_if(all.begin(), all.end(), is_watchpoint) >= probe::kMaxWatches) {
    fail("There can be {} watchpoints at most; delete one, or watch a slice", probe::kMaxWatches);
  }
  Breakpoint watchpoint{.in_kernel = true, .condition = condition};
  watchpoint.watched = Watched::from(locate_elements(session, expression));
  // An address means something in one process only.
  if (session.targets().are_several()) watchpoint.ranks = {session.target().rank()};
  return session.shared().breakpoints.add(std::move(watchpoint));
}

void say_if_unchecked(Session& session) {
  const DebugLaunch* const launch = session.target().debug_launch();
  if (session.target().kernel_stop() == nullptr) return;
  if (launch != nullptr && launch->tables().is_checked) return;
  session.console().line("This launch was built without checks, so it applies from the next launch.");
}

CommandGroup watch_commands() {
  return {"Watchpoints",
          {
              {{"watch"},
               "ARRAY[INDEX] [if CONDITION]",
               "Stop after any kernel writes to that element, or to one of a slice, through whatever view or "
               "atomic, and show the old and the new value. break lists watchpoints; delete, disable, "
               "condition, ignore and commands take their numbers.",
               watch_elements,
               watch_elements},
          }};
}

}  // namespace pkdb
