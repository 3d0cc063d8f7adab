// The engine's part in `reload`. The agent does the work, and reports here.
#pragma once

#include "engine/shared_state.hpp"

namespace pkdb {

// Takes the file's new text, and moves the breakpoints with their statements.
void follow_reload(SharedState& shared, const agent::Reloaded& reloaded);

}  // namespace pkdb
