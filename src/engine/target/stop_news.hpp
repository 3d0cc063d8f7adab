// What a new stop has to say, in order.
#pragma once

#include "engine/breakpoints.hpp"

namespace pkdb {

struct StopNews {
  std::string banner;
  std::vector<std::string> commands;  // of the breakpoints that were hit
  bool silent = false;
  bool is_revisit = false;  // It has been announced before, and the launch has been repeated since.
  std::string location;
  std::vector<int> breakpoints;
  std::vector<std::string> errors;  // of conditions; the texts show them too

  // A temporary breakpoint is used up for this rank.
  void add_hits(Breakpoints& table, uint64_t rank, const std::vector<int>& ids);
};

}  // namespace pkdb
