#include "engine/commands/commands.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

void run_python(Session& session, const std::string& statement) {
  if (session.targets().are_several() && run_for_job(session, nullptr, statement)) return;
  if (session.target().kernel_stop() != nullptr) return run_python_in_kernel(session, statement);
  session.target().host_command(statement, true);
}

}  // namespace

void to_agent(Session& /*session*/, const std::string& /*argument*/) {}

const std::vector<CommandGroup>& command_table() {
  static const std::vector<CommandGroup> kTable = {
      breakpoint_commands(), watch_commands(), running_commands(), past_commands(), stack_commands(),
      data_commands(),       live_commands(),  thread_commands(),  rank_commands(), session_commands()};
  return kTable;
}

const Command* find_command(const std::string& name) {
  for (const CommandGroup& group : command_table()) {
    for (const Command& command : group.commands) {
      if (std::count(command.names.begin(), command.names.end(), name) != 0) return &command;
    }
  }
  return nullptr;
}

bool resumes_program(const std::string& line) {
  const Command* const command = find_command(split_name(line).first);
  return command != nullptr && command->resumes && !is_python_statement(line);
}

void run_command(Session& session, const std::string& line) {
  if (line.starts_with('#')) return;
  if (line.starts_with('!')) return run_python(session, std::string(trim(line.substr(1))));
  const auto [name, rest] = split_name(line);
  const Command* const command = is_python_statement(line) ? nullptr : find_command(name);
  if (command == nullptr) return run_python(session, line);
  if (session.targets().are_several() && run_for_job(session, command, std::string(trim(rest)))) return;

  const bool in_kernel = session.target().kernel_stop() != nullptr;
  const Handler handler = in_kernel ? command->in_kernel : command->at_host;
  if (command->names[0] == "list") session.last_command = "list";  // An empty line lists on from there.
  if (handler == to_agent) return session.target().host_command(line);
  if (handler != nullptr) return handler(session, std::string(trim(rest)));
  // Short names such as `j` are more likely the user's variables than a command that is of no use here.
  if (in_kernel && name != command->names[0]) return run_python(session, line);
  fail("`{}` works only at {} prompt; for a variable of that name, type `p {}`", name,
       in_kernel ? "the host" : "a kernel", name);
}

std::vector<std::string> complete(Session& session, const std::string& line) {
  const auto start =
      std::find_if_not(line.rbegin(), line.rend(), [](char c) { return is_name_letter(c) || c == '.'; });
  const std::string word(start.base(), line.end());
  const std::vector<std::string> before = split_words(std::string(line.begin(), start.base()));
  KernelStop* const stop = session.target().kernel_stop();

  std::vector<std::string> candidates;
  const bool names_a_topic = before.size() == 1 && (before[0] == "help" || before[0] == "h");
  if (before.empty() || names_a_topic) {
    for (const CommandGroup& group : command_table()) {
      for (const Command& command : group.commands) {
        if ((stop != nullptr ? command.in_kernel : command.at_host) != nullptr)
          candidates.push_back(command.names[0]);
      }
    }
  }
  if (before == std::vector<std::string>{"set"}) {
    for (const Setting& setting : all_settings()) candidates.emplace_back(setting.name);
  } else if (!names_a_topic && session.target().is_stopped() && !session.target().host().prompt().raw) {
    try {
      const evaluator::Completions reply =
          stop != nullptr ? session.shared().evaluator.ask(evaluator::Complete{word, stop->frame().scope},
                                                           stop->context())
                          : session.target().link().ask_agent(questions::Complete{word});
      candidates.insert(candidates.end(), reply.matches.begin(), reply.matches.end());
    } catch (const Error&) {
      // The commands are still worth offering.
    }
  }
  std::erase_if(candidates, [&](const std::string& each) { return !each.starts_with(word); });
  std::sort(candidates.begin(), candidates.end());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return candidates;
}

}  // namespace pkdb
