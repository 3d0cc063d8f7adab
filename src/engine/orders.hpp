// What the agent must know of the user's wishes. A target sends it those parts that have changed.
#pragma once

#include "engine/shared_state.hpp"

namespace pkdb {

// docs/protocols.md describes the keys.
Json standing_orders(SharedState& shared, uint64_t rank);

}  // namespace pkdb
