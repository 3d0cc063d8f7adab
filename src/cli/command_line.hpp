#pragma once

#include "cli/stdio_console.hpp"
#include "engine/program.hpp"

namespace pkdb {

// The `pkdb` command. Returns its exit status. `terminal` may be null.
int run_command_line(const std::vector<std::string>& arguments, const Installation& installation,
                     Terminal* terminal, const std::optional<Program::Guest>& guest = std::nullopt);

}  // namespace pkdb
