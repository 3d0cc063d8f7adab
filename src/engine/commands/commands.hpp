// The command table. Dispatch, help, completion and docs/commands.md all come from it.
#pragma once

#include <string>
#include <vector>

#include "engine/commands/syntax.hpp"
#include "engine/session.hpp"

namespace pkdb {

using Handler = void (*)(Session& session, const std::string& argument);

struct Command {
  std::vector<std::string> names;  // the full one first
  std::string usage;               // of the argument
  std::string help;
  // Null where the command does not exist. `to_agent` at the host prompt leaves it to pdb.
  Handler at_host = nullptr;
  Handler in_kernel = nullptr;
  bool resumes = false;
};

struct CommandGroup {
  std::string title;
  std::vector<Command> commands;
};

// Stands in the table for pdb's own command.
void to_agent(Session& session, const std::string& argument);

const std::vector<CommandGroup>& command_table();
// Null if there is none of that name.
const Command* find_command(const std::string& name);

// Runs a line whose aliases have been expanded: a command, or else Python. Throws Error.
void run_command(Session& session, const std::string& line);
bool resumes_program(const std::string& line);

// Replacements for the line's last word.
std::vector<std::string> complete(Session& session, const std::string& line);
// docs/commands.md.
std::string command_reference();

// Each file of this folder makes one group.
CommandGroup breakpoint_commands();
CommandGroup watch_commands();
CommandGroup running_commands();
CommandGroup past_commands();
CommandGroup stack_commands();
CommandGroup data_commands();
CommandGroup live_commands();
CommandGroup thread_commands();
CommandGroup rank_commands();
CommandGroup session_commands();

// data_commands.cpp
void run_python_in_kernel(Session& session, const std::string& statement);
// The lines for the displays of the current kernel stop whose values have changed.
std::string changed_displays(Session& session);
// The evaluator's result for each scope.
std::vector<evaluator::Result> evaluate_in_kernel(Session& session, const std::string& expression,
                                                  const std::vector<evaluator::Scope>& scopes,
                                                  evaluator::Style style = evaluator::Style::kRepr);

// rank_commands.cpp
// Runs a command (null: Python) unless it means in a job what it means for one program. Returns whether it
// did.
bool run_for_job(Session& session, const Command* command, const std::string& argument);
// Removes "rank RANKS" from a breakpoint's argument. Empty if it has none.
std::vector<uint64_t> take_ranks(Session& session, std::string& argument);

// watch_commands.cpp
// On ARRAY[INDEX], as the selected frame sees it. Throws Error if that is not part of an array.
Breakpoint& add_watchpoint(Session& session, const std::string& expression, const std::string& condition);
// At a kernel prompt, says if the launch in progress cannot be checked or watched.
void say_if_unchecked(Session& session);

// help.cpp
void help(Session& session, const std::string& topic);

}  // namespace pkdb
