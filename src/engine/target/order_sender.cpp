#include "engine/target/order_sender.hpp"

#include "engine/checks/findings.hpp"
#include "support/agent_signals.hpp"

namespace pkdb {

std::pair<std::vector<orders::Breakpoint>, orders::Settings> OrderSender::current() const {
  const Settings& settings = shared_.settings;
  std::vector<orders::Breakpoint> breakpoints = shared_.breakpoints.for_agent(link_.rank());
  if (!sends_host_breakpoints()) std::erase_if(breakpoints, [](const auto& each) { return !each.kernel; });
  return {std::move(breakpoints),
          orders::Settings{
              .print_elements = settings.print_elements,
              .verbose = settings.verbose,
              .profile = settings.profile,
              .hang_timeout = settings.hang_timeout,
              .tolerance = {settings.tolerance.absolute, settings.tolerance.relative, settings.tolerance.ulp},
              .swaps = shared_.swaps.all(),
              .pipelining = settings.pipelining,
              .both_scan_passes = settings.both_scan_passes,
              .snapshots_always = settings.snapshots_always,
              .checks = checks_for_agent(shared_, link_.rank())}};
}

bool OrderSender::has_news() const {
  const auto [breakpoints, settings] = current();
  return !reloads_.empty() || breakpoints_sent_ != Json(breakpoints) || settings_sent_ != Json(settings);
}

void OrderSender::call(bool is_repeat, bool is_observed) {
  link_.program().signal(is_observed ? SIGURG : agent_signals::take_orders());
  patience_ = is_repeat ? 4 * patience_ : std::chrono::milliseconds(50);
  call_again_at_ = after(patience_);
}

}  // namespace pkdb
