#include "ring/launch_board.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "support/error.hpp"

namespace pkdb {
namespace {

// The low bits of the board's word. The rest is the launch's serial.
enum PostState : uint8_t { kNothingToHear, kUnheard, kHeard, kEndedAloud, kPostStates };

uint64_t board_word(uint64_t serial, PostState state) {
  return serial * kPostStates + state;
}

}  // namespace

struct LaunchBoard::Memory {
  struct Tally {
    std::atomic<uint64_t> launches;
    std::atomic<uint64_t> bad_accesses;
  };

  std::atomic<uint64_t> word;
  std::atomic<uint64_t> note_bytes;
  std::array<Tally, kSlots> tallies;
  std::array<char, kNoteBytes> note;
};

uint64_t LaunchBoard::post(std::string_view note) {
  static_assert(sizeof(Memory) <= kBytes);
  if (note.size() > kNoteBytes) fail("the note of a launch is too long");
  memory_->word = board_word(++serial_, kNothingToHear);
  memory_->note_bytes = note.copy(memory_->note.data(), note.size());
  memory_->word = board_word(serial_, kUnheard);
  return serial_;
}

bool LaunchBoard::end_unheard(uint64_t serial, size_t slot, uint64_t bad_accesses) {
  Memory::Tally& tally = memory_->tallies.at(slot);
  uint64_t word = board_word(serial, kUnheard);
  if (!memory_->word.compare_exchange_strong(word, board_word(serial, kNothingToHear))) return false;
  tally.bad_accesses += bad_accesses;
  ++tally.launches;
  return true;
}

void LaunchBoard::end_aloud(uint64_t serial) {
  // Otherwise the board has a launch that this one has made, and this one was heard before it.
  if (serial == serial_) memory_->word = board_word(serial, kEndedAloud);
}

bool LaunchBoard::is_heard() const {
  return memory_->word % kPostStates == kHeard;
}

std::optional<agent::Posted> LaunchBoard::read_note(uint64_t word) const {
  const std::string note(memory_->note.data(), std::min<uint64_t>(memory_->note_bytes, kNoteBytes));
  std::atomic_thread_fence(std::memory_order_acquire);
  if (word % kPostStates == kNothingToHear || memory_->word / kPostStates != word / kPostStates)
    return std::nullopt;
  try {
    return parse_json(note).get<agent::Posted>();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

supervisor::Board LaunchBoard::hear() {
  uint64_t word = memory_->word;
  while (word % kPostStates == kUnheard &&
         !memory_->word.compare_exchange_weak(word, board_word(word / kPostStates, kHeard))) {
  }
  supervisor::Board board{.serial = word / kPostStates, .posted = read_note(word)};
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const Memory::Tally& tally = memory_->tallies[slot];
    if (tally.launches != 0) board.tallies.emplace_back(slot, tally.launches, tally.bad_accesses);
  }
  return board;
}

}  // namespace pkdb
