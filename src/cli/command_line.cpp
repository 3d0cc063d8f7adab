#include "cli/command_line.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "cli/lines.hpp"
#include "cli/options.hpp"
#include "dap/serve.hpp"
#include "engine/checks/verdict.hpp"
#include "engine/commands/commands.hpp"
#include "engine/diagnosis/report.hpp"
#include "engine/past/captures.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

// With one of them closed, a link would take its number and be written to as if it were output.
void reopen_closed_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// At once, so that a bad name is known before the run.
void check_capture_file(const std::string& file) {
  const std::string folder = std::filesystem::absolute(file).parent_path();
  if (access(folder.c_str(), W_OK) != 0) fail_errno("cannot write " + file);
}

int unpack(const Options& options, const Installation& installation, StdioConsole& console) {
  const evaluator::Unpacked unpacked =
      Evaluator(installation).ask(evaluator::Unpack{options.program.replay, options.unpack, options.space});
  console.write(fmt::format("{}Its script is {}\n", unpacked.summary, unpacked.script));
  return 0;
}

int debug(Options options, const Installation& installation, StdioConsole& console) {
  if (!options.settings.capture_file.empty()) check_capture_file(options.settings.capture_file);
  if (!options.unpack.empty()) return unpack(options, installation, console);
  std::optional<Replay> replay;
  if (!options.program.replay.empty()) {
    Evaluator evaluator(installation);
    console.write(
        replay.emplace().prepare(evaluator, options.program.replay, options.space, options.program));
  }
  const std::optional<Program::Guest> guest = options.program.guest;
  if (!options.program.is_module && !options.program.inspects() && !guest &&
      access(options.program.name.c_str(), F_OK) != 0) {
    console.notice(fmt::format("Error: {} does not exist", options.program.name));
    return kExitUsage;
  }
  // At once, so that a bad name is known before the run, and no earlier run's report outlives this one.
  if (!options.program.report.empty()) write_report(options.program.report, {});
  Session session(console, installation, std::move(options.program));
  session.shared().settings = options.settings;
  console.complete_with([&](const std::string& line) { return complete(session, line); });
  if (!guest || !guest->is_test) {
    for (std::string& command : read_rc_files()) session.enqueue(std::move(command));
  }
  for (std::string& command : options.commands) session.enqueue(std::move(command));
  return give_verdict(session, session.run());
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, const Installation& installation,
                     Terminal* terminal, const std::optional<Program::Guest>& guest) {
  reopen_closed_streams();
  if (!arguments.empty() && arguments[0] == "lines")
    return run_lines({arguments.begin() + 1, arguments.end()});
  if (arguments == std::vector<std::string>{"dap"}) return dap::serve(installation);
  StdioConsole console(terminal);
  Options options;
  try {
    options = parse_options(arguments);
    const Program& program = options.program;
    const bool names_another =
        program.is_module || program.inspects() || !program.arguments.empty() || !program.replay.empty();
    if (guest && (names_another || !program.launcher.empty()))
      fail("the code to debug is here already, so give no script, -m or --launcher");
    options.program.guest = guest;
  } catch (const Error& error) {
    console.notice(fmt::format("pkdb: {}\n\n{}", error.what(), kUsage));
    return kExitUsage;
  }
  try {
    if (options.task == Options::Task::kDebug) return debug(std::move(options), installation, console);
  } catch (const Error& error) {
    console.notice(std::string("pkdb: ") + error.what());
    return 1;
  }
  console.write(options.task == Options::Task::kHelp      ? kUsage
                : options.task == Options::Task::kVersion ? "pkdb " PKDB_VERSION "\n"
                                                          : command_reference());
  return 0;
}

}  // namespace pkdb
