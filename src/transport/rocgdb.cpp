#include "transport/rocgdb.hpp"

#include <fmt/ranges.h>

#include "support/text.hpp"

namespace pkdb {
namespace {

// The ids of the waves whose name holds `part`; the current one first, if it is among them.
std::vector<std::string> waves_named(MiSession& mi, const std::string& part) {
  const Json info = mi.run("-thread-info").fields;
  std::vector<std::string> waves;
  for (const Json& thread : info.value("threads", Json::array())) {
    const std::string name = thread.value("target-id", "");
    if (!name.starts_with("AMDGPU Wave") || name.find(part) == std::string::npos) continue;
    const std::string id = thread.value("id", "");
    waves.insert(id == info.value("current-thread-id", "") ? waves.begin() : waves.end(), id);
  }
  return waves;
}

std::string amd_pointer(DeviceAddress address) {
  return fmt::format("{}{:#x}", address.shared ? "local#" : "", address.value);
}

}  // namespace

// rocgdb finds the GPU's code objects through the list of libraries, which needs the executable's symbols.
std::vector<std::string> Rocgdb::before_attach(pid_t /*pid*/) const {
  return {};
}

void Rocgdb::check_attached(MiSession& mi, const std::string& warning) {
  if (mi.run_console("info agents").console.find("AMDGPU Agent") == std::string::npos) {
    fail(
        "rocgdb sees no AMD GPU that it can debug; check that /dev/kfd is writable and no other debugger "
        "holds the device{}{}",
        warning.empty() ? "" : ": ", warning);
  }
}

bool Rocgdb::enter_device(MiSession& mi, const native::FocusKernel& /*clues*/) {
  const std::vector<std::string> waves = waves_named(mi, "");
  if (!waves.empty()) mi.run("-thread-select " + waves[0]);
  return !waves.empty();
}

void Rocgdb::focus(MiSession& mi, const native::FocusGpuThread& thread) {
  const std::string group = fmt::format("({})", fmt::join(thread.block, ","));
  const std::string item = fmt::format("{}[{}]", group, fmt::join(thread.thread, ","));
  for (const std::string& wave : waves_named(mi, group)) {
    const Json lanes = mi.run("-lane-info --thread " + wave).fields.value("lanes", Json::array());
    for (const Json& lane : lanes) {
      if (!lane.value("target-id", "").ends_with(item)) continue;
      mi.run(fmt::format("-thread-select -l {} {}", lane.value("id", ""), wave));
      return;
    }
  }
  fail("work-item {} is not on the GPU", item);
}

std::string Rocgdb::read(MiSession& mi, DeviceAddress address, size_t size) {
  const std::string pointer = amd_pointer(address);
  const MiReply reply = mi.run(fmt::format("-data-read-memory-bytes {} {}", mi_quote(pointer), size));
  std::string bytes;
  for (const Json& piece : reply.fields.value("memory", Json::array()))
    bytes += from_hex(piece.value("contents", ""));
  if (bytes.size() != size) fail("only {} of the {} bytes at {} can be read", bytes.size(), size, pointer);
  return bytes;
}

void Rocgdb::write(MiSession& mi, DeviceAddress address, std::string_view bytes) {
  mi.run(fmt::format("-data-write-memory-bytes {} {}", mi_quote(amd_pointer(address)), to_hex(bytes)));
}

}  // namespace pkdb
