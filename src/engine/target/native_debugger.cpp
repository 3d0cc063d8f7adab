#include "engine/target/native_debugger.hpp"

namespace pkdb {

bool NativeDebugger::attach(Device device, std::optional<int64_t> seconds) {
  const supervisor::Attached attached = link_.request(supervisor::Attach{device, seconds});
  if (attached.stuck) return false;
  is_attached_ = true;
  if (attached.debugger && shared_.settings.verbose)
    shared_.console.notice("Attached " + *attached.debugger + ".");
  return true;
}

void NativeDebugger::release() {
  if (!is_attached_) return;
  detach();
  if (shared_.settings.verbose) shared_.console.notice("Detached the native debugger.");
}

void NativeDebugger::detach() {
  is_attached_ = false;
  link_.request(supervisor::Detach{});
}

void NativeDebugger::drop() {
  is_attached_ = false;
  link_.request(supervisor::Detach{.by_force = true});
}

}  // namespace pkdb
