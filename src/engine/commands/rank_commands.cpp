// The commands on ranks and child processes, and what the others mean when there are several.
#include <algorithm>

#include "engine/commands/commands.hpp"
#include "engine/ranks/rank_files.hpp"
#include "engine/ranks/survey.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

bool is_one_of(const Command* command, std::initializer_list<std::string_view> names) {
  return command != nullptr && std::count(names.begin(), names.end(), command->names[0]) != 0;
}

// These act on pkdb, not on a rank, and so need none that is stopped.
bool concerns_no_rank(const Command* command) {
  return is_one_of(command,
                   {"break",   "tbreak", "condition", "ignore",  "commands", "clear",   "delete",   "enable",
                    "disable", "help",   "set",       "alias",   "unalias",  "restart", "quit",     "detach",
                    "ranks",   "rank",   "all",       "hotswap", "reload",   "process", "processes"});
}

Targets& ranks_of(Session& session) {
  if (!session.targets().are_ranks())
    fail("This program has no ranks; start it with --launcher. For a variable of that name, use `p NAME`");
  return session.targets();
}

void show_ranks(Session& session, const std::string& argument) {
  Targets& targets = ranks_of(session);
  if (argument.empty()) return session.console().write(list_ranks(targets));
  if (argument != "wait") fail("Usage: ranks [wait]");
  for (const uint64_t rank : targets.rank_numbers()) targets.await(targets.rank(rank));
}

void show_processes(Session& session, const std::string& argument) {
  Targets& targets = session.targets();
  if (!argument.empty() && argument != "wait") fail("Usage: processes [wait]");
  if (!targets.are_several())
    return session.console().line(
        "No child process runs kernels. For a variable of that name, use `p processes`.");
  if (argument.empty()) return session.console().write(list_processes(targets));
  for (const auto& target : targets.all()) targets.await(*target);
}

void run_on_ranks(Session& session, const std::vector<uint64_t>& ranks, const std::string& typed) {
  if (typed.empty()) fail("Give a command, as in: all print x");
  const std::string line = expand_aliases(typed, session.aliases);
  const auto [name, argument] = split_first_word(line);
  const Command* const command = is_python_statement(line) ? nullptr : find_command(name);
  Targets& targets = session.targets();
  const bool on_all =
      std::ranges::includes(ranks, targets.are_ranks() ? targets.rank_numbers() : targets.numbers());
  const char* const noun = targets.noun_for(targets.rank(ranks[0]));
  if (is_one_of(command, {"interact", "debug"})) fail("`{}` works on one {} at a time", name, noun);
  if (!on_all && is_one_of(command, {"break", "tbreak"}))
    fail("Type: {} PLACE {} {}", name, noun, number_ranges(ranks));
  if (concerns_no_rank(command) || is_one_of(command, {"run"}) || (on_all && is_one_of(command, {"why"}))) {
    if (!on_all && is_one_of(command, {"detach", "restart", "run"}))
      fail("`{}` concerns the whole job", name);
    return run_command(session, line);
  }
  if (is_one_of(command, {"continue"})) {
    for (const uint64_t rank : ranks) targets.resume(targets.rank(rank));
    // Those that were running already may be what these ones wait for.
    if (!targets.are_ranks() || ranks.back() > targets.rank_numbers().back()) return;
    for (const uint64_t rank : targets.rank_numbers()) targets.await(targets.rank(rank));
    return;
  }
  Target& current = targets.current();
  const int next_line_to_list = session.next_line_to_list;
  targets.merge_all_output();
  for (const uint64_t rank : ranks) {
    targets.select(targets.rank(rank));
    session.next_line_to_list = next_line_to_list;
    const AnswerConsole::Speaker speaker(session.console(), rank);
    try {
      run_command(session, on_all || ranks.size() > 1 ? with_file_of_rank(line, rank) : line);
    } catch (const Error& error) {
      session.console().error(error.what());
    }
  }
  targets.select(current);
}

void on_all_ranks(Session& session, const std::string& line) {
  Targets& targets = session.targets();
  if (!targets.are_several()) return run_command(session, line.empty() ? "!all" : line);
  run_on_ranks(session, targets.are_ranks() ? targets.rank_numbers() : targets.numbers(), line);
}

void switch_to(Session& session, const std::string& argument, const std::vector<uint64_t>& known,
               const char* noun) {
  Targets& targets = session.targets();
  const auto [list, line] = split_first_word(argument);
  if (!argument.empty()) {
    const std::vector<uint64_t> ranks = parse_ranks(list, known, noun);
    if (!line.empty()) return run_on_ranks(session, ranks, line);
    if (ranks.size() > 1)
      fail("Switch to one {0}, or give a command for them all: {0} {1} COMMAND", noun, list);
    targets.select(targets.rank(ranks[0]));
    session.next_line_to_list = 0;
  }
  Target& target = targets.current();
  const bool has_ended = target.state() == Target::State::kEnded;
  const bool runs = target.state() == Target::State::kRunning;
  session.console().line(fmt::format("Current {}: {}{}", targets.noun_for(target), target.rank(),
                                     has_ended ? " (" + target.describe_end() + ")"
                                     : runs    ? " (running)"
                                               : ""));
  if (const KernelStop* const stop = target.kernel_stop()) {
    session.console().write(describe_location(session.shared(), stop->frame()));
  } else if (const std::vector<Frame> frames = python_stack(target); !frames.empty()) {
    const auto selected = std::find_if(frames.begin(), frames.end(), [&](const Frame& frame) {
      return !runs && frame.file == target.host().prompt().file && frame.line == target.host().prompt().line;
    });
    session.console().write(
        describe_location(session.shared(), selected != frames.end() ? *selected : frames[0]));
  }
}

void switch_rank(Session& session, const std::string& argument) {
  // As in pdb, where this is no command.
  if (argument.empty() && !session.targets().are_ranks()) return run_command(session, "!rank");
  switch_to(session, argument, ranks_of(session).rank_numbers(), "rank");
}

void switch_process(Session& session, const std::string& argument) {
  if (argument.empty() && !session.targets().are_several()) return run_command(session, "!process");
  switch_to(session, argument, session.targets().numbers(), "process");
}

// A rank that is blocked cannot come to the prompt, but its observer can look at its frames.
void run_on_running_rank(Session& session, const Command* command, const std::string& argument) {
  Target& target = session.target();
  if (!session.targets().are_ranks() || target.is_child()) {
    if (is_one_of(command, {"backtrace"}))
      return session.console().write(describe_stack(python_stack(target)));
    fail("This process is running; `processes` shows where, and `processes wait` with Ctrl-C stops it");
  }
  if (is_one_of(command, {"backtrace"})) {
    return session.console().write(
        describe_stack(host_frames(inspect_program(target, questions::Stack{}).frames, 0)));
  }
  if (!target.ignores_interrupt() || !is_one_of(command, {"print", "p", "pp"}))
    fail("This rank is running; `ranks` shows where, and `ranks wait` with Ctrl-C stops it");
  const questions::Shown value = inspect_program(target, questions::Show{argument});
  session.console().line(command->names[0] != "print"
                             ? value.text
                             : fmt::format("{} = {}\n  (type: {})", argument, value.text, value.kind));
}

}  // namespace

bool run_for_job(Session& session, const Command* command, const std::string& argument) {
  Targets& targets = session.targets();
  const bool at_entry = std::all_of(targets.all().begin(), targets.all().end(), [](const auto& each) {
    return each->host().reason() == StopReason::kEntry;
  });
  if (argument.empty() && (is_one_of(command, {"continue"}) || (is_one_of(command, {"run"}) && at_entry))) {
    for (const auto& target : targets.all()) {
      // A stop that came while the user was typing has yet to be shown.
      if (!target->news()) targets.resume(*target);
    }
  } else if (is_one_of(command, {"run"})) {
    find_command("restart")->at_host(session, argument);
  } else if (is_one_of(command, {"why"}) && !session.console().has_speaker()) {
    session.console().write(diagnose_job(session.shared(), targets));
  } else if (concerns_no_rank(command) || session.target().is_stopped()) {
    return false;
  } else if (session.target().state() == Target::State::kEnded) {
    fail("This {} has ended: {}", targets.noun_for(session.target()), session.target().describe_end());
  } else {
    run_on_running_rank(session, command, argument);
  }
  return true;
}

std::vector<uint64_t> take_ranks(Session& session, std::string& argument) {
  const size_t at = std::min(argument.find(" rank "), argument.find(" process "));
  if (at == std::string::npos || at > argument.find(" if") || at > argument.find(',')) return {};
  const auto [noun, after_noun] = split_first_word(trim(argument.substr(at)));
  auto [list, rest] = split_first_word(after_noun);
  if (list.ends_with(',')) {
    list.pop_back();
    rest = ", " + rest;
  }
  std::vector<uint64_t> ranks = parse_ranks(
      list, noun == "rank" ? ranks_of(session).rank_numbers() : session.targets().numbers(), noun);
  argument = trim(argument.substr(0, at) + " " + rest);
  return ranks;
}

CommandGroup rank_commands() {
  return {
      "Ranks and child processes",
      {
          {{"ranks"},
           "[wait]",
           "List the ranks of a job, grouped by where they stand. With wait: wait for the running ones "
           "instead, and leave the others stopped.",
           show_ranks,
           show_ranks},
          {{"rank"},
           "[N | RANKS COMMAND]",
           "Switch to a rank, or run a command on some, such as 0-2,5. `break PLACE rank RANKS` sets a "
           "breakpoint for some only.",
           switch_rank,
           switch_rank},
          {{"processes"},
           "[wait]",
           "List the program and its child processes that run kernels. With wait: wait for the running ones "
           "instead, and leave the others stopped.",
           show_processes,
           show_processes},
          {{"process"},
           "[N | NUMBERS COMMAND]",
           "Switch to a process, or run a command in some. `break PLACE process NUMBERS` sets a breakpoint "
           "for some only.",
           switch_process,
           switch_process},
          {{"all"},
           "COMMAND",
           "Run a command on every rank, or where there are none in every process, and merge equal answers.",
           on_all_ranks,
           on_all_ranks},
      }};
}

}  // namespace pkdb
