// The starter: what a launcher starts in place of a rank.
//
// It reads from the run's contact file where pkdb listens, connects, and starts the rank's program and its
// supervisor as siblings, as the engine does for a program on its own. It stays their parent, to signal the
// program and to report how it ends.
//
// A launcher ends the whole job when one rank fails. So the starter outlives the program until the engine
// lets go of it, and only then ends in the way that the program did: the other ranks stay debuggable
// meanwhile.
#pragma once

#include <string>

namespace pkdb {

// Returns the rank's exit status, unless it ends this process by the rank's signal.
int keep_rank(const std::string& contact_file);

}  // namespace pkdb
