// How a kernel stops: one thread parks, and serves the host until it is told to go on.
//
// The mailbox is host memory that the kernel can reach. One word of it, `turn`, says whose move it is, and
// the two sides never write at the same time. The parked thread is a plain copier: it moves bytes between
// the window and the device's memory, its own block's shared memory included. So a stop needs no debugger,
// and no call into a driver that another thread of the program may be blocked in. The host checks each
// address first (src/parking/service.hpp), because a bad one would fault the kernel.
//
// Only the parked thread polls the mailbox. The others wait on the control block, which is device memory.
#pragma once

#include "probe/platform.hpp"

namespace pkdb::probe {

// Sixteen bytes at a time wherever both addresses allow it, which the host sees to.
PKDB_INLINE void copy_bytes(uint64_t from, uint64_t to, uint32_t bytes) {
  while (bytes != 0) {
    const uint32_t step = bytes >= 16 && (from | to) % 16 == 0 ? 16 : 1;
    if (step == 16) {
      copy_16(from, to);
    } else {
      *reinterpret_cast<uint8_t*>(to) = *reinterpret_cast<const volatile uint8_t*>(from);
    }
    from += step;
    to += step;
    bytes -= step;
  }
}

PKDB_OUTLINE void park(Mailbox& mailbox) {
  describe_shared_memory(mailbox);
  pass_turn(mailbox.turn, kHostsTurn);
  for (uint32_t polls = 0;;) {
    const uint32_t turn = look_at_turn(mailbox.turn);
    if (turn == kNobodyParked) return;
    if (turn == kHostsTurn) {
      await_host(polls++);
      continue;
    }
    const volatile Errand& errand = mailbox.errand;
    if (turn == kWriteBack) write_back_mbarrier(static_cast<uint32_t>(errand.from));
    copy_bytes(errand.from, errand.to, errand.bytes);
    pass_turn(mailbox.turn, kHostsTurn);
    polls = 0;
  }
}

}  // namespace pkdb::probe
