#include "cli/options.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "support/error.hpp"
#include "support/launched_task.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace pkdb {

const char* const kUsage = R"(usage: pkdb [OPTIONS] SCRIPT [ARGS]
       pkdb [OPTIONS] -m MODULE [ARGS]
       pkdb attach PID [OPTIONS]                 inspect a process that pkdb did not start
       pkdb core FILE [OPTIONS]                  inspect a GPU core dump; needs no GPU
       pkdb replay FILE [--on SPACE] [OPTIONS]   debug a saved launch; this runs the file's code
       pkdb replay FILE --unpack FOLDER          make it a plain script, and run nothing
       pkdb dap                                  serve an editor: the Debug Adapter Protocol
       pkdb doctor                               say which back ends work here
       pkdb lines CUBIN [--ptx FILE] [OFFSET]    the Python stack of a GPU kernel's addresses
       pkdb inline SCRIPT [ARGS]                 run with inline records, for cuda-gdb and ncu

Debug a Python program and its CPU and GPU kernels at one pdb-like prompt.

options:
  -c CMD                    run a command first; repeatable
  --batch                   never prompt; on a fault, failed check or hang, print the diagnosis and exit
  --capture FILE            save the first launch that faults, hangs or fails a check
  --check CHECKS            as `set check`: any of bounds,nan,inf,race,init,tuning, or all
  --hang-timeout SECONDS    stop and diagnose when a kernel has run this long
  --profile                 count and time each kernel, and show the totals at exit
  --report FILE             also write each diagnosis to FILE, as JSON
  --runtime stock|embedded  which PyKokkos to use (default: the installed one, else the embedded one)
  --launcher CMD            start ranks through mpirun, srun or torchrun, as in --launcher "mpirun -n 4"
  --listen HOST[:PORT]      where ranks on other nodes reach pkdb (default: a private Unix socket)
  -h, --help                show this text
  --version                 show the version
)";

namespace {

void take_operand(Program& program, const std::string& task, const std::string& operand) {
  if (task != "attach") {
    (task == "core" ? program.core : program.replay) = operand;
    return;
  }
  const int64_t process = parse_integer(operand).value_or(0);
  if (process <= 0 || process > INT32_MAX) fail("'{}' is not a process id", operand);
  program.process = static_cast<int>(process);
}

// As in a shell that `srun --pty` has started, or in `mpirun xterm -e pkdb`.
bool has_own_terminal() {
  const Fd terminal(open("/dev/tty", O_RDONLY | O_CLOEXEC));
  return terminal && tcgetpgrp(terminal.get()) == getpgrp();
}

bool starts_program(const std::string& command) {
  const std::string word = split_first_word(command).first;
  return word == "c" || word == "cont" || word == "continue" || word == "run" || word == "detach";
}

// Ranks that each start a pkdb have one keyboard between them, so some never run and the rest wait for those.
void refuse_prompt_for_each_rank(const Options& options) {
  using Launcher = LaunchedTask::Launcher;
  const std::optional<LaunchedTask> task = launched_task();
  if (!task || task->launcher == Launcher::kUnknown || task->size.value_or(1) < 2) return;
  if (options.program.batch || std::ranges::any_of(options.commands, starts_program)) return;
  // mpirun gives rank 0 the keyboard, and pkdb may have been started for that rank alone.
  if (task->launcher == Launcher::kMpi && (task->rank == 0 || task->runs_several_programs)) return;
  if (task->launcher != Launcher::kTorchrun && has_own_terminal()) return;
  const char* const command = task->launcher == Launcher::kTorchrun ? "torchrun --nproc-per-node"
                              : task->launcher == Launcher::kSlurm  ? "srun -n"
                                                                    : "mpirun -n";
  const int64_t size = task->size.value_or(0);
  fail(
      "{} ranks cannot each have a prompt. Let pkdb start them:\n"
      "  pkdb --launcher \"{} {}\" {}{}\n"
      "or add --batch, which needs no prompt",
      size, command, task->local_size.value_or(size), options.program.is_module ? "-m " : "",
      options.program.name);
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  auto next = arguments.begin();
  std::string task;
  const auto has_operand = [&] { return options.program.inspects() || !options.program.replay.empty(); };
  while (next != arguments.end() && !options.program.is_module) {
    if (!next->starts_with('-')) {
      // Options may stand anywhere round a task and its operand. A script of a task's name is ./core.
      const bool is_task = *next == "attach" || *next == "core" || *next == "replay";
      if (has_operand() || (task.empty() && !is_task)) break;
      if (!task.empty()) take_operand(options.program, task, *next);
      if (task.empty()) task = *next;
      ++next;
      continue;
    }
    std::string name = *next++;
    if (name == "--") break;
    // --name=value and -cvalue
    const size_t joint = name.starts_with("--") ? name.find('=') : name.size() > 2 ? 2 : std::string::npos;
    std::optional<std::string> attached;
    if (joint != std::string::npos) attached = name.substr(joint + (name.starts_with("--") ? 1 : 0));
    name = name.substr(0, joint);
    Program::Option given{name == "--command" ? "-c" : name, std::nullopt};
    const auto value = [&] {
      if (!attached && next == arguments.end()) fail("{} needs a value", name);
      return given.value.emplace(attached ? *std::exchange(attached, std::nullopt) : *next++);
    };

    if (name == "-h" || name == "--help") return {.task = Options::Task::kHelp};
    if (name == "--version") return {.task = Options::Task::kVersion};
    if (name == "--command-reference") return {.task = Options::Task::kCommandReference};
    if (name == "-c" || name == "--command") {
      options.commands.push_back(value());
    } else if (name == "-m") {
      options.program.name = value();
      options.program.is_module = true;
    } else if (name == "--batch") {
      options.program.batch = true;
    } else if (name == "--capture") {
      if ((options.settings.capture_file = value()).empty()) fail("--capture needs a file's name");
      options.settings.snapshots_always = true;
    } else if (name == "--on" || name == "--unpack") {
      if (((name == "--on" ? options.space : options.unpack) = value()).empty())
        fail("{} needs a value", name);
    } else if (name == "--check") {
      find_setting("check").assign(options.settings, value());
    } else if (name == "--hang-timeout") {
      find_setting("hang_timeout").assign(options.settings, value());
    } else if (name == "--launcher") {
      options.program.launcher = split_quoted(value());
      if (options.program.launcher.empty()) fail("--launcher needs a command, such as \"mpirun -n 4\"");
    } else if (name == "--listen") {
      parse_tcp_address(options.program.listen = value());
    } else if (name == "--profile") {
      options.settings.profile = true;
    } else if (name == "--report") {
      if ((options.program.report = value()).empty()) fail("--report needs a file's name");
    } else if (name == "--runtime") {
      const std::string& runtime = options.program.runtime = value();
      if (runtime != "stock" && runtime != "embedded")
        fail("--runtime must be stock or embedded, not '{}'", runtime);
    } else {
      fail("there is no option {}", name);
    }
    if (attached) fail("{} takes no value", name);
    if (name != "-m") options.program.options.push_back(std::move(given));
  }
  if (!options.program.listen.empty() && options.program.launcher.empty()) fail("--listen needs --launcher");
  if (task != "replay" && !(options.space + options.unpack).empty()) fail("--on and --unpack are for replay");
  if (!task.empty()) {
    const char* const file = task == "core" ? "a core dump's file" : "a capture's file";
    if (!has_operand()) fail("{} needs {}", task, task == "attach" ? "a process id" : file);
    if (next != arguments.end() || options.program.is_module)
      fail("{} no script or module", task == "replay" ? "replay takes" : "attach and core take");
  } else if (!options.program.is_module) {
    if (next == arguments.end()) fail("give a script to debug, or -m and a module");
    options.program.name = *next++;
  }
  options.program.arguments.assign(next, arguments.end());
  if (!options.program.inspects()) refuse_prompt_for_each_rank(options);
  return options;
}

std::vector<std::string> read_rc_files() {
  const char* const home = std::getenv("HOME");
  std::vector<std::string> commands;
  for (const std::string name : {".pdbrc", ".pkdbrc"}) {
    std::vector<std::string> files = {name};
    std::error_code no_such_file;
    if (home != nullptr && !std::filesystem::equivalent(home, ".", no_such_file)) {
      files.insert(files.begin(), fmt::format("{}/{}", home, name));
    }
    for (const std::string& file : files) {
      std::string text = read_file(file).value_or("");
      if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
      std::ranges::replace(text, '\r', '\n');
      for (const std::string& line : split(text, '\n')) {
        if (!trim(line).empty() && !trim(line).starts_with('#')) commands.emplace_back(trim(line));
      }
    }
  }
  return commands;
}

}  // namespace pkdb
