// `help`, and the reference page, both from the command table.
#include <fmt/ranges.h>

#include "engine/commands/commands.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr size_t kHelpWidth = 78;
constexpr const char* kPythonHelp =
    "Any other line is Python, run in the selected frame. NAME = ... and NAME(...) are Python even when NAME "
    "is a "
    "command, and ! before a line forces Python. An empty line repeats the last command, and ;; separates "
    "two.";

std::string wrapped(const std::string& text, const std::string& indent) {
  std::string lines = indent;
  size_t width = 0;
  for (const std::string& word : split_words(text)) {
    const bool fits = indent.size() + width + 1 + word.size() <= kHelpWidth;
    if (width != 0) lines += fits ? " " : "\n" + indent;
    lines += word;
    width = (fits && width != 0 ? width + 1 : 0) + word.size();
  }
  return lines + "\n";
}

std::string synopsis(const Command& command) {
  return command.names[0] + (command.usage.empty() ? "" : " " + command.usage);
}

std::string other_names(const Command& command) {
  return fmt::format("{}", fmt::join(command.names.begin() + 1, command.names.end(), ", "));
}

const char* prompts_of(const Command& command) {
  return command.at_host == nullptr ? "kernel" : command.in_kernel == nullptr ? "host" : "both";
}

std::string table_cell(const std::string& text) {
  return fmt::format("{}", fmt::join(split(text, '|'), "\\|"));
}

}  // namespace

void help(Session& session, const std::string& topic) {
  Console& console = session.console();
  if (topic.empty() || topic == "pdb") {
    const bool in_kernel = session.target().kernel_stop() != nullptr;
    console.line("Documented commands (type help <topic>):");
    for (const CommandGroup& group : command_table()) {
      std::string names;
      for (const Command& command : group.commands) {
        if ((in_kernel ? command.in_kernel : command.at_host) == nullptr) continue;
        names += fmt::format("{} ", fmt::join(command.names, "/"));
      }
      if (!names.empty()) console.write(group.title + ":\n" + wrapped(names, "  "));
    }
    return console.write("\n" + wrapped(kPythonHelp, ""));
  }
  if (topic == "exec" || topic == "!") return console.write(wrapped(kPythonHelp, ""));
  const Command* const command = find_command(topic);
  if (command == nullptr) fail("No help for '{}'", topic);
  console.write(synopsis(*command) + "\n" + wrapped(command->help, "    "));
  if (command->names.size() > 1) console.line("    Also: " + other_names(*command));
  if (std::string(prompts_of(*command)) != "both")
    console.line(fmt::format("    Only at a {} prompt.", prompts_of(*command)));
  if (command->names[0] != "set") return;
  for (const Setting& setting : all_settings())
    console.write(fmt::format("  {}\n{}", setting.name, wrapped(setting.help, "    ")));
}

std::string command_reference() {
  std::string page = fmt::format(
      "# Commands\n\n<!-- Generated from src/engine/commands: pkdb --command-reference > docs/commands.md "
      "-->\n\n"
      "The host prompt is `(pkdb)`. The kernel prompts are `(pkdb-omp)`, `(pkdb-cuda)` and `(pkdb-hip)` "
      "(HIP: compiled,\n"
      "not run).\n\n{}",
      wrapped(kPythonHelp, ""));
  for (const CommandGroup& group : command_table()) {
    page += fmt::format("\n## {}\n\n| Command | Also | Prompt | Meaning |\n|---|---|---|---|\n", group.title);
    for (const Command& command : group.commands) {
      page += fmt::format("| `{}` | {} | {} | {} |\n", table_cell(synopsis(command)), other_names(command),
                          prompts_of(command), table_cell(command.help));
    }
  }
  page += "\n## Settings\n\n| Name | Default | Meaning |\n|---|---|---|\n";
  for (const Setting& setting : all_settings()) {
    page += fmt::format("| `{}` | {} | {} |\n", setting.name, setting.show(Settings()), setting.help);
  }
  return page;
}

}  // namespace pkdb
