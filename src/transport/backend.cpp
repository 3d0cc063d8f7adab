#include "transport/backend.hpp"

#include <cstdlib>

#include "transport/cuda_gdb.hpp"
#include "transport/cuda_gdb_repair.hpp"
#include "transport/rocgdb.hpp"

namespace pkdb {
namespace {

std::string environment_or(const char* variable, const char* fallback) {
  const char* const value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// A program that the user has named must exist: running another in its place would be a surprise.
std::optional<std::string> locate_debugger(const char* variable, const std::string& name,
                                           const std::string& toolkit) {
  if (const std::string named = environment_or(variable, ""); !named.empty()) {
    if (auto path = find_program(named)) return path;
    fail("{} is set to '{}', which is not a program; point it at {}, or unset it", variable, named, name);
  }
  if (auto path = find_program(name)) return path;
  return toolkit.empty() ? std::nullopt : find_program(toolkit + "/bin/" + name);
}

}  // namespace

std::vector<std::string> Backend::before_attach(pid_t pid) const {
  // With an executable already named, gdb does not read the interpreter's own symbols, which takes seconds.
  return {"set exec-file-mismatch off", fmt::format("exec-file /proc/{}/exe", pid)};
}

void Backend::focus(MiSession& /*mi*/, const native::FocusGpuThread& /*thread*/) {
  fail("gdb has no GPU threads");
}

std::string Backend::read(MiSession& /*mi*/, DeviceAddress /*address*/, size_t /*size*/) {
  fail("this array is on a GPU, which can be read only at a stop in a GPU kernel");
}

void Backend::write(MiSession& /*mi*/, DeviceAddress /*address*/, std::string_view /*bytes*/) {
  fail("this array is on a GPU, which can be written only at a stop in a GPU kernel");
}

DebuggerChoice choose_debugger(Device device) {
  if (device == Device::kHip) {
    const auto program = locate_debugger("HIP_GDB", "rocgdb", environment_or("ROCM_PATH", "/opt/rocm"));
    if (!program) fail("rocgdb was not found; install ROCm's rocm-gdb package, or set HIP_GDB to its path");
    return {*program, std::make_unique<Rocgdb>()};
  }
  if (device == Device::kCpu) {
    if (const auto program = locate_debugger("GDB", "gdb", ""))
      return {*program, std::make_unique<Backend>()};
  }
  const auto program =
      locate_debugger("CUDA_GDB", "cuda-gdb", environment_or("CUDA_HOME", "/usr/local/cuda"));
  if (program) return {*program, std::make_unique<CudaGdb>(device), repair_cuda_gdb};
  if (device == Device::kCpu)
    fail("gdb was not found; install it (apt-get install gdb), or set GDB to its path");
  fail("cuda-gdb was not found; install it with the CUDA toolkit, or set CUDA_GDB to its path");
}

}  // namespace pkdb
