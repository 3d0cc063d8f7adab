// Tells the user of the stops that a job's ranks have come to.
#pragma once

#include "engine/targets.hpp"

namespace pkdb {

struct JobNews {
  std::string text;
  std::vector<std::string> commands;  // of the breakpoints, each addressed to the ranks that hit it
};

// Takes every rank's news, and selects the rank that most deserves a look.
JobNews take_job_news(Targets& targets);

}  // namespace pkdb
