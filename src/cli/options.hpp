// The command line of a debugging run.
#pragma once

#include "engine/program.hpp"
#include "engine/settings.hpp"

namespace pkdb {

struct Options {
  enum class Task { kDebug, kHelp, kVersion, kCommandReference };

  Task task = Task::kDebug;
  Program program;
  Settings settings;
  std::vector<std::string> commands;
  std::string space;   // --on
  std::string unpack;  // the folder
};

extern const char* const kUsage;

// Throws Error on wrong usage. Everything after the script or module is the program's.
Options parse_options(const std::vector<std::string>& arguments);

// The commands in ~/.pdbrc, ./.pdbrc, ~/.pkdbrc and ./.pkdbrc, in that order.
std::vector<std::string> read_rc_files();

}  // namespace pkdb
