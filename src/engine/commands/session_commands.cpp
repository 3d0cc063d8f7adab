// The commands on pkdb itself.
#include "engine/commands/commands.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

void change_setting(Session& session, const std::string& argument) {
  Settings& settings = session.shared().settings;
  const auto show = [&](const Setting& each) {
    session.console().line(fmt::format("{}: {}", each.name, each.show(settings)));
  };
  if (argument.empty()) {
    for (const Setting& setting : all_settings()) show(setting);
    return;
  }
  const auto [name, value] = split_first_word(argument);
  const Setting& setting = find_setting(name);
  if (!value.empty()) setting.assign(settings, value);
  show(setting);
  if (name == "check" && !value.empty() && settings.checks.kinds != 0) say_if_unchecked(session);
}

void define_alias(Session& session, const std::string& argument) {
  const auto [name, command] = split_first_word(argument);
  if (!command.empty()) {
    session.aliases[name] = command;
    return;
  }
  if (!name.empty() && !session.aliases.contains(name)) fail("Unknown alias '{}'", name);
  for (const auto& [each, text] : session.aliases) {
    if (name.empty() || name == each) session.console().line(fmt::format("{} = {}", each, text));
  }
}

void remove_alias(Session& session, const std::string& argument) {
  session.aliases.erase(split_first_word(argument).first);
}

// pkdb would lose track of the program if these went past it.
bool takes_control(const std::string& word) {
  for (const char* const prefix : {"-exec-", "-target-", "-gdb-exit"}) {
    if (word.starts_with(prefix)) return true;
  }
  for (const char* const name :
       {"c",     "continue", "s",     "step",   "n",       "next", "si",     "stepi", "ni",
        "nexti", "finish",   "until", "u",      "advance", "jump", "signal", "r",     "run",
        "start", "k",        "kill",  "detach", "q",       "quit", "exit"}) {
    if (word == name) return true;
  }
  return false;
}

void send_to_debugger(Session& session, const std::string& argument) {
  if (argument.empty()) fail("Give a GDB/MI command, as in: send thread-info");
  // Every MI command has a dash inside its name. Anything else is for gdb's own command line.
  const std::string word = split_first_word(argument).first;
  const bool is_mi = word.find('-') != std::string::npos;
  const std::string command = is_mi && !word.starts_with('-') ? "-" + argument : argument;
  if (takes_control(split_first_word(command).first)) {
    fail("That would take the program out of pkdb's hands; use continue, step, detach or quit");
  }
  KernelStop& stop = session.kernel_stop();
  if (session.target().program().guest.value_or(Program::Guest{}).is_relayed)
    fail("`send` freezes the process, which in a notebook would freeze this prompt too");
  session.target().attach_at_stop();
  stop.focus_native_debugger();
  const native::Sent reply = session.target().link().request(
      native::Send{.command = command, .console = !is_mi, .library = stop.launch().library});
  session.console().write(reply.console);
  session.console().line(reply.result);
  if (reply.running) session.target().kernel_resumed();
}

}  // namespace

CommandGroup session_commands() {
  return {
      "pkdb itself",
      {
          {{"help", "h"}, "[COMMAND]", "List the commands, or explain one.", help, help},
          {{"set"}, "[NAME [VALUE]]", "Show the settings, or change one.", change_setting, change_setting},
          {{"alias"},
           "[NAME [COMMAND]]",
           "Make a name for a command, in which %1, %2 and %* stand for its arguments; or list such names.",
           define_alias,
           define_alias},
          {{"unalias"}, "NAME", "Remove an alias.", remove_alias, remove_alias},
          {{"send"},
           "COMMAND",
           "Give the native debugger a raw GDB/MI command, with or without its leading dash, or one of its "
           "own. Commands that resume the program are refused.",
           nullptr,
           send_to_debugger},
      }};
}

}  // namespace pkdb
