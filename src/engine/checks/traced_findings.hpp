// The findings that only a traced variant (src/probe/traced_accesses.hpp) makes.
#pragma once

#include "engine/probes/probe_tables.hpp"
#include "probe/layout.hpp"

namespace pkdb {

// For a check that has a `reach`: what follows the place in the headline. Adds to `notes`.
std::string traced_overreach(const probes::Check& check, const probe::Finding& failure,
                             std::vector<std::string>& notes);

}  // namespace pkdb
