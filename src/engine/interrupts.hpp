// Ctrl-C, as an event that the engine can wait for beside its links.
#pragma once

#include <cstdint>

namespace pkdb::interrupts {

enum class Source {
  kNone,
  kTerminal,  // the program, in the same process group, has had it too
  kProcess,
};

// Call again after anything that may have replaced the handler.
void install();
// Readable while one is pending.
int fd();
// Takes all that are pending.
Source take();
// Makes the last that was taken pending again.
void put_back();
// How many have been taken so far.
uint64_t taken();

}  // namespace pkdb::interrupts
