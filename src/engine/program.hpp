// What to debug, and with which Python.
#pragma once

#include <string>
#include <vector>

namespace pkdb {

struct Installation {
  std::string python;
  std::string package_folder;

  // A command line that calls `main` in one of pkdb's modules, with the current folder off the module path.
  std::vector<std::string> python_command(const std::string& module) const {
    return {python, "-c",
            "import sys; sys.path[:] = filter(None, sys.path); from " + module + " import main; main()"};
  }
};

struct Program {
  std::string name;  // a script, or a module
  bool is_module = false;
  std::vector<std::string> arguments;
  std::string runtime;  // empty: the installed PyKokkos, else the embedded one
  bool batch = false;
  std::string report;  // the file for --report, if any

  // In place of a name: a process that is already running, or a GPU core dump. Neither has an agent.
  int process = 0;
  std::string core;
  bool inspects() const { return process != 0 || !core.empty(); }

  std::vector<std::string> launcher;  // the command that starts its ranks; empty: it runs alone
  std::string listen;                 // HOST[:PORT] for their links; empty: a private Unix socket
  bool observed = false;              // it has an observer (agent/observer.py), as every rank has
};

}  // namespace pkdb
