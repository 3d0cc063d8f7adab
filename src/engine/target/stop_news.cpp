#include "engine/target/stop_news.hpp"

namespace pkdb {

void StopNews::add_hits(Breakpoints& table, uint64_t rank, const std::vector<int>& ids) {
  for (const int id : ids) {
    Breakpoint* const breakpoint = table.find(id);
    if (breakpoint == nullptr) continue;
    breakpoints.push_back(id);
    commands.insert(commands.end(), breakpoint->commands.begin(), breakpoint->commands.end());
    silent = silent || breakpoint->silent;
    if (!breakpoint->temporary) continue;
    banner += "Deleted " + breakpoint->title() + "\n";
    std::erase(breakpoint->ranks, rank);
    if (breakpoint->ranks.empty()) table.remove(id);
  }
}

}  // namespace pkdb
