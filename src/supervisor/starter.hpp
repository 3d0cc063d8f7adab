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

#include "protocol/ranks.hpp"
#include "support/link.hpp"

namespace pkdb {

// Each side proves that it knows the run's secrets. Returns the link and the rank's ticket. Throws Error.
std::pair<Link, uint64_t> join_engine(const ranks::Contact& contact, const ranks::Greeting& greeting);

// Returns the rank's exit status, unless it ends this process by the rank's signal.
int keep_rank(const std::string& contact_file);

}  // namespace pkdb
