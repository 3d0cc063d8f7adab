// Launches on the CPU: with OpenMP if the kernel is compiled with it, else serially.
//
// Each thread takes one contiguous piece of the range or league, and partial sums are added in thread order,
// so a run with the same number of threads gives the same bits.
#pragma once

#include "compiler/runtime/arguments.hpp"

// A variant whose body looks large, but mostly never runs, asks for it to be inlined all the same.
#ifndef PKRT_LOOP
#define PKRT_LOOP
#endif

namespace pkrt {

#ifdef _OPENMP
constexpr bool kThreaded = true;
int this_thread() __asm__("omp_get_thread_num");
int running_threads() __asm__("omp_get_num_threads");
int available_threads() __asm__("omp_get_max_threads");
#else
constexpr bool kThreaded = false;
inline int this_thread() {
  return 0;
}
inline int running_threads() {
  return 1;
}
inline int available_threads() {
  return 1;
}
#endif

constexpr int kMaxTeamSize = 1024;

// Zeroed memory, aligned to a cache line.
class Buffer {
 public:
  explicit Buffer(int64 bytes) : memory_(__builtin_calloc(uint64(bytes) + 64, 1)) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { __builtin_free(memory_); }

  explicit operator bool() const { return memory_ != nullptr; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>((reinterpret_cast<uint64>(memory_) + 63) & ~uint64(63));
  }

 private:
  void* memory_;
};

// As in Kokkos, what is not a sum begins with the first thread's value, so that a NaN there is kept.
template <class Reducer, class T>
T join_threads(const Call& call, const T* partials, int count) {
  T total = kAdds<Reducer> ? read_initial<Reducer>(call) : partials[0];
  for (int thread = kAdds<Reducer> ? 0 : 1; thread < count; ++thread)
    total = Reducer::join(total, partials[thread]);
  return total;
}

template <class Body, int Rank, class Sum>
PKRT_LOOP Sum run_piece(const Body& original, const Box<Rank> box, Span mine, Sum sum, bool final_pass) {
  using Index = typename Body::Index;
  const Body body = original;  // A private copy, so that the compiler knows that no store changes it.
  while (mine.begin < mine.end) {
    int64 at[Rank];
    box.locate(mine.begin, at);
    const int64 row = least(mine.end - mine.begin, box.spans[Rank - 1].end - at[Rank - 1]);
    const auto row_end = Index(at[Rank - 1] + row);
    if constexpr (kSame<typename Body::Rows, void>) {
      for (auto last = Index(at[Rank - 1]); last < row_end; ++last) {
        at[Rank - 1] = last;
        body(at, sum, final_pass);
      }
    } else {  // a checked variant that has its own way
      Body::Rows::run_row(Index(at[Rank - 1]), row_end, [&](Index last, auto caller) {
        at[Rank - 1] = last;
        body(at, sum, final_pass, caller);
      });
    }
    mine.begin += row;
  }
  return sum;
}

template <Operation kOperation, int Rank, class Body>
void launch_range(const Body& body, Call& call) {
  using Reducer = typename Body::Reducer;
  using Sum = typename Body::Sum;
  const Box<Rank> box = read_box<Rank>(call);
  if constexpr (kOperation == Operation::Scan && !kThreaded) {
    return write_result(run_piece(body, box, {0, box.size()}, read_initial<Reducer>(call), true), call);
  }
  const int threads = available_threads();
  auto* partials = static_cast<Sum*>(__builtin_alloca(sizeof(Sum) * threads));
  for (int thread = 0; thread < threads; ++thread) partials[thread] = Reducer::identity();
#pragma omp parallel num_threads(threads)
  {
    const int thread = this_thread();
    const Span mine = piece({0, box.size()}, thread, running_threads());
    partials[thread] = run_piece(body, box, mine, Reducer::identity(), false);
    if constexpr (kOperation == Operation::Scan) {
#pragma omp barrier
      run_piece(body, box, mine, join_threads<Reducer>(call, partials, thread), true);
    }
  }
  write_result(join_threads<Reducer>(call, partials, threads), call);
}

template <Operation kOperation, class Body>
void launch_teams(const Body& shared_body, Call& call) {
  using Reducer = typename Body::Reducer;
  using Sum = typename Body::Sum;
  TeamShape shape = read_team_shape(call);
  if (shape.team_size < 0) shape.team_size = 1;
  if (shape.team_size > (kThreaded ? kMaxTeamSize : 1)) {
    call.error = kThreaded ? "a team has at most 1024 threads; ask for fewer, or for pk.AUTO"
                           : "a team in the Serial space has one thread; ask for pk.AUTO, or use OpenMP";
    return;
  }
  const int size = int(shape.team_size);
  const int threads = greatest(available_threads() / size, 1) * size;

  // Each team's block: its barrier, its slots, and the two levels of scratch memory.
  const int64 level0_at = int64(sizeof(Barrier) + sizeof(Slot) * size);
  const int64 level1_at = level0_at + scratch_bytes(shape, 0);
  const int64 block_bytes = (level1_at + scratch_bytes(shape, 1) + 63) / 64 * 64;
  const Buffer blocks(block_bytes * (threads / size));
  const Buffer partials(sizeof(Sum) * threads);
  if (!blocks || !partials) {
    call.error = "there is not enough memory for the teams' scratch size";
    return;
  }
  for (int thread = 0; thread < threads; ++thread) partials.as<Sum>()[thread] = Reducer::identity();
#pragma omp parallel num_threads(threads)
  {
    const int thread = this_thread();
    const int teams = running_threads() / size;
    if (teams == 0 && thread == 0)
      call.error = "OpenMP gives fewer threads than the team size; ask for pk.AUTO";
    if (thread / size < teams) {
      const Body body = shared_body;
      char* block = blocks.as<char>() + block_bytes * (thread / size);
      const Group group{thread % size, size, true, reinterpret_cast<Slot*>(block + sizeof(Barrier)),
                        reinterpret_cast<Barrier*>(block)};
      const Span mine = piece({0, shape.league_size}, thread / size, teams);
      Sum sum = Reducer::identity();
      for (int64 league_rank = mine.begin; league_rank < mine.end; ++league_rank) {
        Team team{int(league_rank), int(shape.league_size), group, {}, {}, &call};
        team.use_scratch(shape, 0, block + level0_at);
        team.use_scratch(shape, 1, block + level1_at);
        body(team, sum);
        group.wait();  // the next league rank reuses the scratch memory
      }
      partials.as<Sum>()[thread] = sum;
    }
  }
  write_result(join_threads<Reducer>(call, partials.as<Sum>(), threads), call);
}

}  // namespace pkrt
