// The debug launch that is under way, and the count of those that nobody heard of, in the memory that follows
// the ring.
//
// The engine is told of a kind of debug launch once, and files it under a slot's number. Each launch of that
// kind is then only posted here. If it ends unheard, it is added to its slot's tally, and that is all. When a
// thread parks, or the user wants the launch, the supervisor hears it: it takes the note that says which
// launch this is, and the agent then owes the engine word of its end. One compare-and-swap decides between
// the two. None of this needs the program's help, so it holds for one that is frozen or dead.
#pragma once

#include <optional>
#include <string_view>

#include "protocol/supervisor.hpp"

namespace pkdb {

class LaunchBoard {
 public:
  static constexpr size_t kSlots = 256;
  static constexpr size_t kNoteBytes = 1 << 20;
  static constexpr size_t kBytes = kNoteBytes + (8 << 10);

  // `memory` has kBytes, and is aligned to 8.
  explicit LaunchBoard(char* memory) : memory_(reinterpret_cast<Memory*>(memory)) {}

  // The program's side, for one thread at a time. `note` is the JSON of an agent::Posted. Returns a serial.
  uint64_t post(std::string_view note);
  // These end a launch. The first is false, and does nothing, if it has been heard.
  bool end_unheard(uint64_t serial, size_t slot, uint64_t bad_accesses);
  void end_aloud(uint64_t serial);

  // The latest launch has been heard, and has not ended.
  bool is_heard() const;
  // The supervisor's side. It trusts nothing, since the program may have scribbled here.
  supervisor::Board hear();

 private:
  struct Memory;

  std::optional<agent::Posted> read_note(uint64_t word) const;

  Memory* memory_;
  uint64_t serial_ = 0;
};

}  // namespace pkdb
