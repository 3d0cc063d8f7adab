// What a warp is waiting at, from the machine code round its address.
//
// A disassembler would take a second of the three that a diagnosis has, and only a few instructions matter.
// Their encodings are undocumented; the tests compare this reading with nvdisasm's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pkdb::debuginfo {

struct Wait {
  enum class Kind { kMbarrier, kBlockBarrier, kClusterBarrier };

  Kind kind = Kind::kMbarrier;
  uint64_t offset = 0;  // of the instruction that waits
  // An mbarrier's shared address is the sum of these registers ("R0", "UR6") and the displacement.
  std::vector<std::string> address_registers;
  int64_t displacement = 0;
  std::string parity_register;  // its top bit is the phase that the warp waits to see end; empty: 0
  unsigned barrier = 0;         // a block barrier's number
  unsigned threads = 0;         // how many it waits for; 0: the whole block
};

// `code` is a function's, and `offset` where a stopped warp is in it. None before sm_70.
std::optional<Wait> wait_at(std::string_view code, uint64_t offset, int architecture);

// Whether the instruction at `offset` is `trap` or `brkpt`.
bool is_trap_at(std::string_view code, uint64_t offset, int architecture);

}  // namespace pkdb::debuginfo
