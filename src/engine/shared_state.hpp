// What all the targets of a debugging run have in common.
#pragma once

#include "engine/breakpoints.hpp"
#include "engine/checks/coverage.hpp"
#include "engine/console.hpp"
#include "engine/evaluator.hpp"
#include "engine/generated_code.hpp"
#include "engine/live/swaps.hpp"
#include "engine/settings.hpp"

namespace pkdb {

struct SharedState {
  Console& console;
  Evaluator evaluator;
  Settings settings;
  Breakpoints breakpoints;
  Swaps swaps;
  Coverage coverage;
  GeneratedCode generated;
  std::vector<Json> diagnoses;  // for --report
  bool has_kernels = false;     // some target has defined one
};

}  // namespace pkdb
