// The cubins inside a CUDA core dump, a fat binary, or a host program or library that has one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pkdb::debuginfo {

struct Images {
  // For Cubin's constructor. Those of a core carry the addresses that their functions were loaded at.
  std::vector<std::string> cubins;
  size_t compressed = 0;  // how many more there are that only `cuobjdump -xelf all` can unpack
};

// A cubin is its own one image. With `symbol`, only images that hold that text, which spares the memory
// where a library has thousands. Throws Error if the file is truncated, damaged or of another kind.
Images embedded_cubins(std::string_view bytes, const std::string& what, std::string_view symbol = "");
// The same, without reading more of the file than it must.
Images cubins_in_file(const std::string& path, std::string_view symbol = "");

// Throws Error, saying what the file is instead, unless it is a whole CUDA core dump.
void check_core(const std::string& path);

}  // namespace pkdb::debuginfo
