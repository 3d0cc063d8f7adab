// Turns a breakpoint's condition into the bytecode that src/probe/condition.hpp runs inside the kernel.
//
// The evaluator has parsed the condition and folded all that the kernel does not supply. It leaves a tree of
// `{op, args}` nodes, whose kinds docs/protocols.md lists. A part that the kernel cannot compute becomes an
// instruction that gives up when it is reached, so the parts before it still filter the iterations.
#pragma once

#include <string>
#include <vector>

#include "probe/layout.hpp"
#include "support/json.hpp"

namespace pkdb {

// One condition leaves room in the control block for others.
inline constexpr size_t kMaxConditionInstructions = probe::kMaxInstructions / 2;

struct CompiledCondition {
  std::vector<probe::Instruction> code;  // never empty
  // Why the kernel must leave part of it to the evaluator, such as "a kernel cannot compute f(x)"; or empty.
  std::string obstacle;
};

// `tree` is the evaluator's reply to `condition`. `names` are those that the kernel's variables are numbered
// by.
CompiledCondition compile_condition(const Json& tree, const std::vector<std::string>& names);

}  // namespace pkdb
