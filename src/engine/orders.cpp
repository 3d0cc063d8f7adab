#include "engine/orders.hpp"

#include "engine/checks/findings.hpp"

namespace pkdb {

Json standing_orders(SharedState& shared, uint64_t rank) {
  const Tolerance& tolerance = shared.settings.tolerance;
  return {{"breakpoints", shared.breakpoints.for_agent(rank)},
          {"settings",
           {{"print_elements", shared.settings.print_elements},
            {"verbose", shared.settings.verbose},
            {"profile", shared.settings.profile},
            {"hang_timeout", shared.settings.hang_timeout},
            {"tolerance", {tolerance.absolute, tolerance.relative, tolerance.ulp}},
            {"swaps", shared.swaps.for_agent()},
            {"pipelining", shared.settings.pipelining},
            {"checks", checks_for_agent(shared, rank)}}}};
}

}  // namespace pkdb
