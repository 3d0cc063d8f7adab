// What a workunit under a TeamPolicy can do: nested ranges, `single`, barriers and scratch memory.
//
// As in Kokkos, all vector lanes of a thread run the code outside a ThreadVectorRange, each with its own copy
// of the variables; only a sum over the lanes or threads brings their values together.
#pragma once

#include "compiler/runtime/abi.hpp"
#include "compiler/runtime/group.hpp"
#include "compiler/runtime/view.hpp"

namespace pkrt {

PKRT_ACCESSOR int64 padded(int64 bytes) {
  return (bytes + 15) / 16 * 16;
}

// The scratch memory of one team at one level: the shared part, then each thread's.
PKRT_ACCESSOR int64 scratch_bytes(const TeamShape& shape, int level) {
  return padded(shape.team_bytes[level]) + padded(shape.thread_bytes[level]) * shape.team_size;
}

// Each thread has its own cursor into the team's memory. They agree because all make the same views.
struct Arena {
  char* next;
  char* end;
};

struct Team {
  int league_index;
  int league_count;
  Group threads;
  Arena team_scratch[2];
  Arena thread_scratch[2];
  Call* call;  // null on a GPU

  PKRT_ACCESSOR int league_rank() const { return league_index; }
  PKRT_ACCESSOR int league_size() const { return league_count; }
  PKRT_ACCESSOR int team_rank() const { return threads.member; }
  PKRT_ACCESSOR int team_size() const { return threads.members; }
  PKRT_KERNEL_CODE void team_barrier() const { threads.wait(); }

  PKRT_KERNEL_CODE void use_scratch(const TeamShape& shape, int level, char* memory) {
    char* shared_end = memory + padded(shape.team_bytes[level]);
    char* own = shared_end + padded(shape.thread_bytes[level]) * threads.member;
    team_scratch[level] = {memory, shared_end};
    thread_scratch[level] = {own, own + padded(shape.thread_bytes[level])};
  }

  // Fails the launch. A GPU's launch has already returned, so there it is a fault.
  PKRT_KERNEL_CODE void fail(const char* file, int line, const char* error) const {
#ifdef PKRT_GPU
    static int reported = 0;
    if (atomicExch(&reported, 1) != 0) return;  // a trap now could come before the first thread's message
    print("%s:%d: %s\n", file, line, error);
#ifdef PKRT_HIP
    __builtin_trap();
#else
    __trap();
#endif
#else
    if (__atomic_exchange_n(&call->line, line, __ATOMIC_RELAXED) == 0) {
      call->file = file;
      call->error = error;
    }
#endif
  }
};

// Places a view whose extents are set. False if it does not fit.
template <class T, int Rank, int Unit>
PKRT_KERNEL_CODE bool place(View<T, Rank, Unit>& view, Arena& arena) {
  int64 count = 1;
  for (int axis = Rank - 1; axis >= 0; --axis) {
    if (view.extents[axis] < 0) return false;
    view.strides[axis] = count;
    count *= view.extents[axis];
  }
  const int64 bytes = (count * int64(sizeof(T)) + 7) / 8 * 8;
  if (bytes > arena.end - arena.next) return false;
  view.start = reinterpret_cast<T*>(arena.next);
  arena.next += bytes;
  return true;
}

template <class Body>
PKRT_KERNEL_CODE void once_per_thread(const Team& /*team*/, Body body) {
  if (Lanes::lane() == 0) body();
  Lanes::wait();
}

template <class Body>
PKRT_KERNEL_CODE void once_per_team(const Team& team, Body body) {
  if (Lanes::lane() == 0 && team.team_rank() == 0) body();
  Lanes::wait();
}

// The two ways to share out a nested range.
struct OverThreads {
  const Team& team;

  PKRT_KERNEL_CODE int part() const { return team.team_rank(); }
  PKRT_KERNEL_CODE int parts() const { return team.team_size(); }
  PKRT_KERNEL_CODE void finish() const {}
  template <class T>
  PKRT_KERNEL_CODE T sum(T value) const {
    return team.threads.reduce<Sum<T>>(value);
  }
  template <class T>
  PKRT_KERNEL_CODE Prefix<T> prefix(T value) const {
    return team.threads.prefix(value);
  }
};

struct OverLanes : Lanes {
  PKRT_KERNEL_CODE explicit OverLanes(const Team& /*team*/) {}
  PKRT_KERNEL_CODE int part() const { return lane(); }
  PKRT_KERNEL_CODE int parts() const { return count(); }
  PKRT_KERNEL_CODE void finish() const { wait(); }
};

template <int Rank>
struct Box {
  Span spans[Rank];

  PKRT_ACCESSOR int64 length(int axis) const {
    return greatest<int64>(spans[axis].end - spans[axis].begin, 0);
  }

  PKRT_ACCESSOR int64 size() const {
    int64 count = 1;
    for (int axis = 0; axis < Rank; ++axis) count *= length(axis);
    return count;
  }

  // The point with this number, counting with the last index fastest.
  PKRT_ACCESSOR void locate(int64 number, int64* index) const {
    for (int axis = Rank - 1; axis > 0; --axis) {
      index[axis] = spans[axis].begin + number % length(axis);
      number /= length(axis);
    }
    index[0] = spans[0].begin + number;
  }
};

template <class Over, int Rank, class Body, class... Rest>
PKRT_KERNEL_CODE void visit_share(const Over& over, const Box<Rank>& box, Body& body, Rest&... rest) {
#ifdef PKRT_GPU
  // Neighbouring threads take neighbouring indices, so that their reads coalesce.
  const Span mine{over.part(), box.size()};
  const int step = over.parts();
#else
  const Span mine = piece({0, box.size()}, over.part(), over.parts());
  const int step = 1;
#endif
  for (int64 number = mine.begin; number < mine.end; number += step) {
    int64 at[Rank];
    box.locate(number, at);
    if constexpr (Rank == 1) body(at[0], rest...);
    if constexpr (Rank == 2) body(at[0], at[1], rest...);
    if constexpr (Rank == 3) body(at[0], at[1], at[2], rest...);
    if constexpr (Rank == 4) body(at[0], at[1], at[2], at[3], rest...);
  }
}

template <class Over, int Rank, class Body>
PKRT_KERNEL_CODE void nested_for(Over over, Box<Rank> box, Body body) {
  visit_share(over, box, body);
  over.finish();
}

template <class T, class Over, int Rank, class Body>
PKRT_KERNEL_CODE T nested_reduce(Over over, Box<Rank> box, T initial, Body body) {
  T mine = T();
  visit_share(over, box, body, mine);
  return T(initial + over.sum(mine));
}

template <class T, class Over, class Body>
PKRT_KERNEL_CODE T nested_scan(Over over, Box<1> box, T initial, Body body) {
  const Span mine = piece(box.spans[0], over.part(), over.parts());
  T running = T();
  Prefix<T> others{};
  if (over.parts() > 1) {
    for (int64 index = mine.begin; index < mine.end; ++index) body(index, running, false);
    others = over.prefix(running);
  }
  running = T(initial + others.before);
  for (int64 index = mine.begin; index < mine.end; ++index) body(index, running, true);
  over.finish();
  return over.parts() > 1 ? T(initial + others.total) : running;
}

}  // namespace pkrt
