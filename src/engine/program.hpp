// What to debug, and with which Python.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pkdb {

struct Installation {
  std::string python;
  std::string package_folder;
  std::vector<std::string> options = {};  // those that pkdb's own Python was given, such as -O

  // A command line that calls `main` in one of pkdb's modules, with the current folder off the module path.
  std::vector<std::string> python_command(const std::string& module) const {
    return {python, "-c",
            "import sys; sys.path[:] = filter(None, sys.path); from " + module + " import main; main()"};
  }

  std::vector<std::string> program_command() const {
    std::vector<std::string> command = python_command("pkdb.agent.main");
    command.insert(command.begin() + 1, options.begin(), options.end());
    return command;
  }
};

struct Program {
  struct Option {
    std::string name;
    std::optional<std::string> value;
  };

  std::string name;  // a script, or a module
  bool is_module = false;
  std::vector<std::string> arguments;
  std::vector<Option> options;  // pkdb's own but -m, to spell out the command for another run
  std::string runtime;          // empty: the installed PyKokkos, else the embedded one
  bool batch = false;
  std::string report;  // the file for --report, if any
  std::string replay;  // the capture whose script this is, if any
  int entry_line = 0;  // of a script whose earlier statements only prepare for it

  // In place of a name: a process that is already running, or a GPU core dump. Neither has an agent.
  int process = 0;
  std::string core;
  bool inspects() const { return process != 0 || !core.empty(); }

  // A process that has started pkdb to debug a part of itself, a test or a notebook's cell, and outlives it.
  struct Guest {
    int pid = 0;
    int link = -1;            // the other end of its agent's
    bool is_test = false;     // It has no first stop, and starts itself afresh if a kernel is stuck.
    bool is_relayed = false;  // The user's lines come through it, so it cannot prompt while it is frozen.
  };
  std::optional<Guest> guest;

  std::vector<std::string> launcher;  // the command that starts its ranks; empty: it runs alone
  std::string listen;                 // HOST[:PORT] for their links; empty: a private Unix socket
  bool observed = false;              // it has an observer (agent/observer.py), as every rank has
};

}  // namespace pkdb
