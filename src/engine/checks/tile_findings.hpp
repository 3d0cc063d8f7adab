// What a check has found in a tile. A gated variant only says that some element has failed, and stores
// evidence: which ones, and their addresses and values. The first of them is reported.
#pragma once

#include <functional>

#include "engine/kernel_stop.hpp"
#include "probe/finding.hpp"

namespace pkdb {

const probes::TileCheck& tile_check(const probes::GatedProbes& gated, size_t number);

// `read` fetches one part of the evidence. A write is a finding for each watchpoint that it touches. A
// finding's index and extents are the tile's.
std::vector<probe::Finding> examine_evidence(const probes::TileCheck& check, size_t number,
                                             const probe::CheckOrders& orders,
                                             const std::function<std::string(const Json&, size_t)>& read);

// "x[3, 4]": the element of the variable, or of the argument that was loaded from or stored to.
std::string tile_subject(const probes::GatedProbes& gated, const probe::Finding& finding);
// Gives the `repr` of an expression in the frame of a finding, with Python's integers; or "None".
using ExactEvaluator = std::function<std::string(const std::string&)>;
// For a finding that is about an access, and not about a value.
Finding describe_tile_access(const probes::GatedProbes& gated, const probe::Finding& failure,
                             const Frame& place, const ExactEvaluator& evaluate);
// Says which element of the tile made the access; nothing for a scalar.
std::optional<std::string> tile_element_note(const probe::Finding& finding);

}  // namespace pkdb
