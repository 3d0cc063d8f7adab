// The NaN and infinity checks of a traced variant. "NaN" here is either.
//
// A NaN counts only when it is stored in global memory, and is then laid at the statement that made it. For
// that, the variant looks at its numbers at many points, and the table says which points feed each. Where a
// point has a NaN, its origin is that of a feeder which has one too; if none has, the NaN was made there. A
// mask leaves a point without a NaN, and so ends the chain. Where numbers may come from other threads, as
// through a shuffle or shared memory, the feeders are also looked up in the exchange, where each warp leaves
// its latest origins.
//
// The mark of an unwritten float is a NaN too, and is followed in the same way.
//
// By the store, the origin is in the past. So where a launch can be made again, it first runs with no control
// block, and only notes in the header where the first NaN that `group` stores came from. The run after that
// has this as its `target`, and stops there. Any other NaN stops at its store.
#pragma once

#include "probe/traced_shadows.hpp"

#if defined(__CUDACC__)

namespace pkdb::probe::traced {

enum Purpose : int64_t {
  kMarked = -1,  // Its access, which is a Shadowed, may read the mark that `limit` is.
  kMade,
  kLoaded,  // by the access, from global memory
  kStored,
  kStaged,  // in shared memory, from where an asynchronous copy may or may not take it
};

struct Point {
  int64_t feeders;  // where their numbers are listed
  int64_t feeder_count;
  int64_t crosses_threads;
  int64_t stops_at_once;  // and does not wait for a store
  int64_t number;
  int64_t purpose;
  int64_t access;
  int64_t site;
  int64_t check;
  int64_t place;  // of its values, unless they are loaded
  int64_t element_bytes;
  uint64_t limit;  // the greatest magnitude that is no NaN
  int64_t has_infinity;
  int64_t rank;
  int64_t extents[kMaxRank];
};

// 0 for none. The earlier of a thread's two is the less, but for `serial` wrapping.
struct Origin {
  uint32_t point : 14;  // its number, plus one
  uint32_t member : 10;
  uint32_t is_infinity : 1;
  uint32_t serial : 7;
};

__device__ inline Origin origin_in(uint32_t bits) {
  return from_word<Origin>(bits);
}

__device__ inline uint32_t bits_of(Origin origin) {
  uint32_t bits = 0;
  __builtin_memcpy(&bits, &origin, sizeof bits);
  return bits;
}

__device__ inline uint32_t* origins_of(Thread& thread) {
  return static_cast<uint32_t*>(address_of(thread, entry_at<Header>(thread, 0).origins));
}

__device__ inline void prepare(Thread& thread, State& state) {
  state.skips = state.is_outside = state.made = state.write_count = state.barriers = state.warp_barriers = 0;
  state.stored = state.unwritten_origin = 0;
  const int64_t count = thread.table != nullptr ? entry_at<Header>(thread, 0).point_count : 0;
  for (int64_t i = 0; i < count; ++i) origins_of(thread)[i] = 0;
}

// Each word is a block's number, and then an origin in that block.
__device__ inline volatile uint64_t& exchanged(Thread& thread, uint32_t warp, int64_t point) {
  const Header& header = entry_at<Header>(thread, 0);
  return reinterpret_cast<volatile uint64_t*>(
      &header_of(thread))[header.exchange + warp * header.point_count + point];
}

__device__ inline bool judge_number(const Point& point, uint64_t bits, uint8_t kinds, Finding& finding) {
  const uint64_t sign = uint64_t{1} << (8 * point.element_bytes - 1);
  const uint64_t magnitude = bits & (sign - 1);
  const bool is_nan = magnitude > point.limit;
  if (!is_nan && (magnitude < point.limit || point.has_infinity == 0 || (kinds & kInfinity) == 0))
    return false;
  finding = {static_cast<uint16_t>(point.check), is_nan ? kNan : kInfinity, Type::kFloat32, sizeof(float)};
  finding.value[0] = is_nan ? 0x7FC00000 : (bits & sign) != 0 ? 0xFF800000 : 0x7F800000;
  return true;
}

__device__ inline bool find_loaded(Thread& thread, const Point& point, uint8_t kinds, Finding& finding) {
  const Access& access = entry_at<Access>(thread, point.access);
  const uint64_t* const starts = words_at(thread, access.place);
  for (int64_t run = 0; state_of(thread).is_outside == 0 && run < access.runs; ++run) {
    const uint64_t start = starts[run];
    for (uint64_t at = start; start != kMasked && at < start + access.run_bytes; at += point.element_bytes) {
      if (!judge_number(point, element_at(at, point.element_bytes), kinds, finding)) continue;
      finding.loaded = true;
      name_element(thread, access, at, finding);
      return true;
    }
  }
  return false;
}

// Fills in the first NaN, if there is one.
__device__ inline bool find_number(Thread& thread, const Point& point, uint8_t kinds, Finding& finding) {
  if (point.purpose == kMarked) {
    return (kinds & kInit) != 0 &&
           find_unwritten(thread, entry_at<Shadowed>(thread, point.access), point.limit, finding);
  }
  if (point.purpose == kLoaded) return find_loaded(thread, point, kinds, finding);
  if (point.purpose != kMade && state_of(thread).skips != 0) return false;
  uint32_t count = 1;
  for (int64_t axis = 0; axis < point.rank; ++axis) count *= point.extents[axis];
  const auto values = reinterpret_cast<uint64_t>(address_of(thread, point.place));
  for (uint32_t i = 0; i < count; ++i) {
    if (!judge_number(point, element_at(values + i * point.element_bytes, point.element_bytes), kinds,
                      finding))
      continue;
    if (point.purpose == kMade) {
      finding.rank = static_cast<uint8_t>(point.rank);
      for (uint32_t axis = 0, rest = i; axis < point.rank;
           rest /= static_cast<uint32_t>(point.extents[axis++]))
        finding.index[axis] = rest % static_cast<uint32_t>(point.extents[axis]);
    } else if (point.purpose == kStored && point.access != 0) {
      const Access& access = entry_at<Access>(thread, point.access);
      const uint32_t byte = i * point.element_bytes, run_bytes = access.run_bytes;
      name_element(thread, access, words_at(thread, access.place)[byte / run_bytes] + byte % run_bytes,
                   finding);
    }
    return true;
  }
  return false;
}

__device__ inline uint32_t inherited(Thread& thread, const Point& point) {
  const int64_t* const feeders = thread.table + point.feeders;
  for (int64_t i = 0; i < point.feeder_count; ++i) {
    if (const uint32_t origin = origins_of(thread)[feeders[i]]) return origin;
  }
  const Position& position = thread.running.position;
  const uint32_t warps = point.crosses_threads != 0 ? (group_size() + 31) / 32 : 0;
  for (uint32_t step = 0; step < warps; ++step) {
    for (int64_t i = 0; i < point.feeder_count; ++i) {
      const uint64_t word = exchanged(thread, (position.member / 32 + step) % warps, feeders[i]);
      if (word != 0 && word >> 32 == static_cast<uint32_t>(position.group))
        return static_cast<uint32_t>(word);
    }
  }
  return 0;
}

// By the store, the thread knows the index of only its latest such element.
__device__ inline void name_unwritten(Thread& thread, const Shadowed& shadowed, Origin origin,
                                      Finding& finding) {
  const State& state = state_of(thread);
  const int64_t array = entry_at<Owner>(thread, entry_at<Access>(thread, shadowed.access).owners).array;
  name_allocation(thread, shadowed, array != 0 ? entry_at<Array>(thread, array).low : 0, finding);
  if (state.unwritten_origin != bits_of(origin)) return;
  finding.rank = static_cast<uint8_t>(state.unwritten_rank);
  for (uint32_t axis = 0; axis < finding.rank; ++axis) finding.index[axis] = state.unwritten_index[axis];
}

// Turns the finding at a store into one about its origin. False if it is not to stop.
__device__ inline bool lay_at_origin(Thread& thread, const Point& store, Origin origin, Finding& finding) {
  volatile Header& header = header_of(thread);
  const Position& position = thread.running.position;
  const volatile Control* const control = thread.running.control;
  if (store.purpose == kStaged && header.counts_staged == 0) {
    header.saw_staged = 1;
    return false;
  }
  if (control == nullptr) {
    atomicMin(reinterpret_cast<unsigned long long*>(const_cast<uint64_t*>(&header.first_stored)),
              uint64_t{position.member} << 32 | bits_of(origin));
    return false;
  }
  const bool is_awaited = origin_in(header.target).point == origin.point;
  if (is_awaited && (position.group != header.group || position.member != header.storer)) return false;
  const Point& made = entry_at<Point>(thread, thread.table[header.points + origin.point - 1]);
  if (made.number != store.number) {
    finding = {static_cast<uint16_t>(made.check), origin.is_infinity ? kInfinity : kNan, Type::kFloat32,
               sizeof(float)};
    finding.value[0] = origin.is_infinity ? 0x7F800000 : 0x7FC00000;
    finding.loaded = made.purpose == kLoaded;
    finding.blamed = static_cast<uint16_t>(made.site + 1);
  }
  if (made.purpose == kMarked)
    name_unwritten(thread, entry_at<Shadowed>(thread, made.access), origin, finding);
  return is_wanted(control->orders.checks, finding, made.site);
}

// Notes the point's origin. True if the thread is to stop for the finding.
__device__ inline bool trace(Thread& thread, const Point& point, uint8_t kinds, Finding& finding,
                             bool& is_target) {
  uint32_t& origin = origins_of(thread)[point.number];
  if (!find_number(thread, point, kinds, finding)) {
    origin = 0;
    return false;
  }
  const Position& position = thread.running.position;
  origin = inherited(thread, point);
  if (origin == 0) {
    origin = bits_of({static_cast<uint32_t>(point.number + 1), position.member, finding.kind == kInfinity,
                      state_of(thread).made++});
    is_target = header_of(thread).target == origin && header_of(thread).group == position.group;
    if (point.purpose == kMarked) {
      State& state = state_of(thread);
      state.unwritten_origin = origin;
      state.unwritten_rank = finding.rank;
      for (uint32_t axis = 0; axis < finding.rank; ++axis) state.unwritten_index[axis] = finding.index[axis];
    }
  }
  exchanged(thread, position.member / 32, point.number) = position.group << 32 | origin;
  fence();
  if (point.stops_at_once != 0) return is_wanted(thread.running.control->orders.checks, finding, point.site);
  return is_target || (point.purpose >= kStored && lay_at_origin(thread, point, origin_in(origin), finding));
}

__device__ inline void examine(Thread& thread, uint32_t frame, uint32_t entry) {
  if (thread.table == nullptr) return;
  const Header& header = entry_at<Header>(thread, 0);
  const volatile Control* const control = thread.running.control;
  if (control == nullptr && header.group != thread.running.position.group) return;
  const uint32_t lanes = lanes_here();
  const uint8_t kinds = control != nullptr ? control->orders.checks.kinds : header.kinds;
  Finding finding{};
  bool is_target = false;
  if ((kinds & (kNan | kInfinity | kInit)) == 0 ||
      !trace(thread, entry_at<Point>(thread, entry), kinds, finding, is_target))
    finding.kind = 0;
  report(thread, lanes, frame, finding);
  if (is_target) header_of(thread).target = 0;
  __syncwarp(lanes);
}

}  // namespace pkdb::probe::traced

#endif
