// Copies a parked thread's frames into the arena, and assignments back. layout.hpp has the format.
#pragma once

#include "probe/frame.hpp"

namespace pkdb::probe {

enum class Transfer : uint8_t { kMeasure, kPublish, kTakeBack };

template <class T>
PKDB_INLINE uint64_t as_word(const T& value) {
  static_assert(sizeof(T) == 8);
  uint64_t word = 0;
  __builtin_memcpy(&word, &value, 8);
  return word;
}

// Returns how many words the variable takes in a record.
PKDB_FUNCTION uint32_t transfer_variable(const Slot& slot, volatile uint64_t* record, Transfer transfer) {
  Variable variable = slot.variable;
  const auto* const words = static_cast<const int64_t*>(slot.address);
  const bool is_array = variable.kind == Kind::kView || variable.kind == Kind::kList;
  const uint32_t word_count = is_array ? 1U + 2U * variable.rank : variable.kind == Kind::kTeam ? 4U : 0U;

  auto* contents = static_cast<uint8_t*>(slot.address);
  uint32_t bytes = variable.kind == Kind::kScalar ? variable.element_bytes : 0;
  if (variable.kind == Kind::kList) {
    contents = reinterpret_cast<uint8_t*>(words[0]);
    bytes = static_cast<uint32_t>(words[1] * words[1 + variable.rank]) * variable.element_bytes;
  }
  const uint32_t content_words = (bytes + 7) / 8;
  auto* const edited = reinterpret_cast<volatile uint8_t*>(record + 1 + word_count);
  volatile uint8_t* const original = edited + 8 * content_words;

  if (transfer == Transfer::kPublish) {
    for (uint32_t i = 0; i < word_count; ++i) record[1 + i] = static_cast<uint64_t>(words[i]);
    if (variable.kind == Kind::kView) {
      int64_t address = words[0];
      variable.in_shared_memory = to_shared_offset(address);
      record[1] = static_cast<uint64_t>(address);
    }
    record[0] = as_word(variable);
    for (uint32_t i = 0; i < bytes; ++i) {
      edited[i] = contents[i];
      original[i] = contents[i];
    }
  } else if (transfer == Transfer::kTakeBack && variable.writable) {
    for (uint32_t i = 0; i < bytes; ++i) {
      if (edited[i] != original[i]) contents[i] = edited[i];
    }
  }
  return 1 + word_count + 2 * content_words;
}

// Returns how many words the stack takes.
PKDB_OUTLINE uint32_t transfer_stack(const FrameHead& innermost, volatile uint64_t* record,
                                     Transfer transfer) {
  uint32_t used = 0;
  for (const FrameHead* frame = &innermost; frame != nullptr; frame = frame->caller) {
    if (transfer == Transfer::kPublish) {
      record[used] = as_word(FrameRecord{frame->function, frame->site, frame->live, frame->depth});
    }
    ++used;
    for (uint32_t i = 0; i < frame->live; ++i)
      used += transfer_variable(frame->slots[i], record + used, transfer);
  }
  return used;
}

// Fills in the thread's Member, all but its verdict and serial.
PKDB_FUNCTION void publish(const FrameHead& frame) {
  const Iteration& iteration = *frame.iteration;
  volatile Control& control = *iteration.control;
  volatile Member& member = control.members[iteration.position.member];
  const uint32_t bytes = 8 * transfer_stack(frame, control.arena, Transfer::kMeasure);
  const uint32_t offset = bytes <= kArenaBytes / 2 ? add(control.stop.arena_used, bytes) : kArenaBytes;
  const bool fits = offset < kArenaBytes && bytes <= kArenaBytes - offset;
  if (fits) transfer_stack(frame, control.arena + offset / 8, Transfer::kPublish);
  member.record = offset;
  member.record_bytes = fits ? bytes : 0;
  member.native_thread = native_thread();
  member.iteration = iteration.number;
  member.site = frame.site;
  member.early = iteration.early;
}

PKDB_FUNCTION void take_back(const FrameHead& frame) {
  volatile Control& control = *frame.iteration->control;
  const volatile Member& member = control.members[frame.iteration->position.member];
  if (member.record_bytes != 0) transfer_stack(frame, control.arena + member.record / 8, Transfer::kTakeBack);
}

}  // namespace pkdb::probe
