// Where the ranks of a job stand, running ones included.
#pragma once

#include "engine/targets.hpp"

namespace pkdb {

inline constexpr auto kObserversChance = std::chrono::seconds(3);

// The user's Python frames of a target that is not in a kernel stop, innermost first. Empty if it cannot say.
std::vector<Frame> python_stack(Target& target);

// Has the agent, or the observer of a rank that is running, look at the program. Throws Error.
template <class Question>
typename Question::Reply inspect_program(Target& target, const Question& question) {
  if (target.state() == Target::State::kEnded) fail("The program has ended");
  if (target.state() == Target::State::kAtHost) return target.link().ask_agent(question);
  if (!target.program().observed) fail("This process is running");
  const auto reply = target.link().program().ask_observer(question, after(kObserversChance));
  if (!reply) fail("The program is running, and its call does not let Python answer");
  return *reply;
}

// `ranks`: a line for each place.
std::string list_ranks(Targets& targets);

// `processes`: a line for each, the children among them.
std::string list_processes(Targets& targets);

// `why`: the ranks grouped by their whole stacks, the odd ones first.
std::string diagnose_job(SharedState& shared, Targets& targets);

}  // namespace pkdb
