// Finds what Triton kept of a kernel, for a process or core that pkdb did not see compile it.
//
// A cache has one folder a compilation, holding NAME.cubin and NAME.ptx. The name only narrows the search:
// a file is used when its contents match, so another configuration of the same kernel is never taken.
#pragma once

#include <sys/types.h>

#include "debuginfo/cubin.hpp"

namespace pkdb::debuginfo {

// The caches of Triton and Inductor, and pkdb's own, by the environment of process `pid` and by our own.
std::vector<std::string> triton_caches(pid_t pid = 0);

// Gives `cubin` its PTX, if it wants any, from `folders` or the folders inside them. Returns a sentence that
// says what is missing and what to do about it, or nothing if all is well.
std::optional<std::string> find_ptx(Cubin& cubin, const std::vector<std::string>& folders);

struct CachedKernel {
  std::optional<Cubin> cubin;  // with its PTX, if that was there
  std::string notice;          // what is missing or uncertain; empty if nothing
};

// The cubin whose `kernel` has the machine code `code`, as read from the GPU. Kernels from different files
// can have the same code; `source_file`, if the native debugger knows one, chooses between them.
CachedKernel find_kernel(std::string_view kernel, std::string_view code,
                         const std::vector<std::string>& folders, const std::string& source_file = "");

}  // namespace pkdb::debuginfo
