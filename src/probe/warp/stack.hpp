// The Python-level stack of a Warp kernel.
//
// Warp gives a variable a new C++ name at each assignment, and its loops are jumps, which may pass no
// declaration. So each frame has one buffer, into which an assignment *keeps* a copy of its value, and a
// table says what lies where. The kernel's own values stay in registers, and what the probes of probe.hpp
// read is made from the copies only when a thread may stop. A copy that the user has changed is *restored*
// into the kernel before each statement that names it.
//
// A kernel's parameters are not kept: the agent leaves them behind the control block.
#pragma once

#include "probe/probe.hpp"

#if defined(PKDB_ON_DEVICE)
#define PKDB_GLOBAL __device__
#define PKDB_TABLE __device__ const
#else
#define PKDB_GLOBAL __attribute__((visibility("default")))
#define PKDB_TABLE const
#endif

struct PkdbLaunch {
  pkdb::probe::Control* control;
  char* given;
  char* spare;  // for an element that is left out
};
extern "C" {
PKDB_GLOBAL PkdbLaunch pkdb_launch;
}

namespace pkdb::probe::warp {

enum class Form : uint8_t {
  kOpaque,
  kValue,       // a number, vector, matrix, quaternion or transform
  kArray,       // an array_t
  kLocalArray,  // one whose elements are the thread's
  kTile,        // one that stands for a tile; with no data, the thread has only a part of that
};

// A variable's state is one of these plus kVersion for each earlier type that its name has had.
enum State : uint8_t { kUnset, kConstant, kAssigned, kEdited, kVersion };

// A variable, or a field of one.
struct Leaf {
  Variable variable;  // Its rank includes the element's own axes.
  Form form;
  uint8_t version;
  bool is_given;
  uint8_t inner_rank;
  uint16_t inner[2];  // the element's extents
  uint16_t state;     // This and the next are offsets into the buffer.
  uint32_t offset;
};

struct Layout {
  const Leaf* leaves;
  uint16_t count;
  uint16_t function;
  uint32_t given_at;
  uint32_t given_bytes;
  uint32_t buffer_bytes;
};

struct Started : Running {
  PKDB_INLINE explicit Started(uint64_t number) : Running(Given{pkdb_launch.control, number}) {}
  PKDB_INLINE static void* operator new(size_t /*bytes*/, void* place) { return place; }
};

// One iteration. Most of a checked launch's never need `running`.
struct Thread {
  PKDB_INLINE explicit Thread(uint64_t its_number) : number(its_number) { poll(); }
  PKDB_INLINE ~Thread() {
    if (__builtin_expect(is_started, 0)) running.~Started();
  }

  PKDB_INLINE void poll() {
    const volatile Control& control = *pkdb_launch.control;
    alert = control.orders.checks.alert | (kOnDevice && control.stop.phase != kFree ? kAlertToProbes : 0);
  }

  uint64_t number;
  uint16_t alert;  // Not a byte, which any store might change for all that the compiler knows.
  bool is_started = false;
  bool has_parameters = false;
  bool is_writing = false;  // to a watched element
  bool has_notes = false;   // of values that are not finite
  union {
    Started running;
  };
  void* notes;
};

// A frame's buffer follows this, and room for the slots follows that.
struct alignas(16) Link {
  Link* caller;
  Thread* thread;
  const Layout* layout;
  uint16_t site;
};

template <int kBufferBytes, int kLeaves, int kWords>
struct Storage {
  Link link;
  char buffer[kBufferBytes];
  char room[sizeof(FrameHead) + kLeaves * (sizeof(Slot) + 8) + kWords * 8];
};

PKDB_INLINE Link*& innermost_link() {
#if defined(PKDB_ON_DEVICE)
  __shared__ Link* links[WP_TILE_BLOCK_DIM];
#else
  static Link* links[WP_TILE_BLOCK_DIM];
#endif
  return links[WP_TILE_THREAD_IDX];
}

PKDB_INLINE char* buffer_of(Link& link) {
  return reinterpret_cast<char*>(&link + 1);
}

PKDB_INLINE FrameHead& head_of(Link& link) {
  return *reinterpret_cast<FrameHead*>(buffer_of(link) + link.layout->buffer_bytes);
}

PKDB_INLINE uint64_t* digests_of(Link& link) {
  return reinterpret_cast<uint64_t*>(head_of(link).slots + link.layout->count);
}

PKDB_INLINE uint32_t count_of(const uint16_t* extents, uint32_t rank) {
  return rank == 0 ? 1 : rank == 1 ? extents[0] : extents[0] * extents[1];
}

PKDB_OUTLINE uint64_t digest_of_leaf(const char* buffer, const Leaf& leaf) {
  if (leaf.form != Form::kValue || !leaf.variable.writable) return 0;
  uint64_t digest = 0;
  for (uint32_t i = 0; i < count_of(leaf.inner, leaf.inner_rank) * leaf.variable.element_bytes; ++i)
    digest = (digest ^ static_cast<uint8_t>(buffer[leaf.offset + i])) * 0x9E3779B97F4A7C15 + 1;
  return digest;
}

// An array's or a vector's slot takes its words from `words`, which it moves on.
PKDB_INLINE Slot slot_of(char* buffer, const Leaf& leaf, int64_t*& words) {
  Slot slot{buffer + leaf.offset, leaf.variable};
  const uint32_t rank = leaf.variable.rank;
  if (leaf.form == Form::kOpaque || rank == 0) return slot;
  const uint32_t outer = rank - leaf.inner_rank;
  words[0] = reinterpret_cast<int64_t>(slot.address);
  if (leaf.form != Form::kValue) {
    wp::array_t<char> array;
    __builtin_memcpy(&array, slot.address, sizeof array);
    words[0] = reinterpret_cast<int64_t>(array.data);
    for (uint32_t axis = 0; axis < outer; ++axis) {
      words[1 + axis] = array.shape.dims[axis];
      words[1 + rank + axis] = array.strides[axis] / leaf.variable.element_bytes;
    }
    if (leaf.form == Form::kTile && array.data == nullptr) slot.variable.kind = Kind::kOpaque;
  }
  for (uint32_t axis = outer; axis < rank; ++axis) {
    words[1 + axis] = leaf.inner[axis - outer];
    words[1 + rank + axis] = axis + 1 < rank ? leaf.inner[1] : 1;
  }
  slot.address = words;
  words += 1 + 2 * rank;
  return slot;
}

PKDB_INLINE bool is_live(const Leaf& leaf, uint8_t state) {
  return state / kVersion == leaf.version && (state != kUnset || leaf.is_given);
}

PKDB_OUTLINE Iteration& iteration_of(Thread& thread) {
  if (!thread.is_started) new (&thread.running) Started(thread.number);
  thread.is_started = true;
  return thread.running;
}

// Makes the frames that the probes read.
PKDB_OUTLINE const FrameHead& expose(Link& innermost) {
  Thread& thread = *innermost.thread;
  Iteration& iteration = iteration_of(thread);
  *iteration.where = static_cast<uint16_t>(innermost.site + 1);
  uint16_t depth = 0;
  for (const Link* link = innermost.caller; link != nullptr; link = link->caller) ++depth;
  for (Link* link = &innermost; link != nullptr; link = link->caller) {
    const Layout& layout = *link->layout;
    char* const buffer = buffer_of(*link);
    for (uint32_t i = 0; !thread.has_parameters && i < layout.given_bytes / 8; ++i)
      __builtin_memcpy(buffer + layout.given_at + 8 * i, reinterpret_cast<uint64_t*>(pkdb_launch.given) + i,
                       8);
    FrameHead& head = head_of(*link);
    head = {link->caller != nullptr ? &head_of(*link->caller) : nullptr,
            &iteration,
            reinterpret_cast<Slot*>(&head + 1),
            layout.function,
            kNoFunction,
            depth--,
            link->site,
            0};
    uint64_t* const digests = digests_of(*link);
    auto* words = reinterpret_cast<int64_t*>(digests + layout.count);
    for (uint32_t i = 0; i < layout.count; ++i) {
      const Leaf& leaf = layout.leaves[i];
      const auto state = static_cast<uint8_t>(buffer[leaf.state]);
      if (!is_live(leaf, state)) continue;
      Slot& slot = head.slots[head.live++] = slot_of(buffer, leaf, words);
      if (state % kVersion == kConstant) slot.variable.writable = false;
      digests[i] = digest_of_leaf(buffer, leaf);
    }
  }
  thread.has_parameters = true;
  return head_of(innermost);
}

// After `expose` and a visit: notes what the user has changed.
PKDB_OUTLINE void settle(Link& innermost) {
  innermost.thread->poll();
  const volatile Control& control = *pkdb_launch.control;
  if (control.members[iteration_of(*innermost.thread).position.member].serial == 0) return;
  for (Link* link = &innermost; link != nullptr; link = link->caller) {
    char* const buffer = buffer_of(*link);
    for (uint32_t i = 0; i < link->layout->count; ++i) {
      const Leaf& leaf = link->layout->leaves[i];
      if (is_live(leaf, buffer[leaf.state]) && digests_of(*link)[i] != digest_of_leaf(buffer, leaf))
        buffer[leaf.state] = static_cast<char>(leaf.version * kVersion + kEdited);
    }
  }
}

PKDB_OUTLINE void probe_at(Link& link, bool leaving) {
  *iteration_of(*link.thread).where = static_cast<uint16_t>(link.site + 1);
  const volatile Control& control = *pkdb_launch.control;
  if ((control.orders.armed[leaving ? kLeaveSite : link.site] | control.stop.phase) == 0) return;
  attend(expose(link), leaving);
  settle(link);
}

}  // namespace pkdb::probe::warp
