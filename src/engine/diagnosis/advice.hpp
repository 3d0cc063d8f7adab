// What to type after a fault.
//
// An ordinary kernel keeps no variables, so the way on is another run that stops before the fault: at the
// bounds check if an index may be to blame and the kernel can have that check, else at a breakpoint. The
// command is for the prompt where there is one, and for the shell with --batch or where it needs another
// environment.
//
// A kernel that pkdb did not see launched has only Python's present place for a host stack. That is the
// launch's own if launches block, and so the first step is a run in which they do.
#pragma once

#include "engine/diagnosis/diagnosis.hpp"
#include "engine/program.hpp"

namespace pkdb {

Advice advise_on_fault(SharedState& shared, const Program& program, const Diagnosis& fault);

}  // namespace pkdb
