// Launches on a GPU, through CUDA or HIP.
//
// Every iteration has a thread of its own, also in a reduction, so that the debugger can name it: the Nth
// iteration is thread N % kBlockSize of block N / kBlockSize. A team is a block, with vector lanes in x and
// team threads in y. Blocks leave their sums in a workspace and a second kernel adds those up, in a fixed
// order. A parallel_for returns as soon as it is queued; a reduction or scan waits for its result.
#pragma once

#include "compiler/runtime/arguments.hpp"

#ifdef PKRT_HIP
#define PKRT_API(name) hip##name
#else
#define PKRT_API(name) cuda##name
#endif

namespace pkrt {
// Each kernel's library has its own copy of the vendor's runtime, so nothing here may be shared with another.
namespace {

using Stream = PKRT_API(Stream_t);

constexpr int kBlockSize = 256;
constexpr int kAutomaticTeamThreads = 128;
constexpr int kMaxBlockSize = 1024;
constexpr int kMaxVectorLength = 32;
constexpr int64 kMaxBlocks = 0x7fffffff;
constexpr int64 kKeptWorkspaceBytes = 64 << 20;

inline bool succeeded(PKRT_API(Error_t) status, Call& call) {
  if (status == PKRT_API(Success)) return true;
  static_cast<void>(PKRT_API(GetLastError)());  // or the next launch would report it again
  if (call.error == nullptr) call.error = PKRT_API(GetErrorString)(status);
  return false;
}

// Device memory for partial sums. Its user waits for the result, so one a host thread is enough.
struct Workspace {
  void* memory;
  int64 bytes;
  int device;

  bool reserve(int64 wanted, Call& call) {
    int current = 0;
    if (!succeeded(PKRT_API(GetDevice)(&current), call)) return false;
    if (wanted <= bytes && current == device) return true;
    release();
    if (!succeeded(PKRT_API(Malloc)(&memory, wanted), call)) return false;
    bytes = wanted;
    device = current;
    return true;
  }

  void release() {
    if (bytes > 0) static_cast<void>(PKRT_API(Free)(memory));
    bytes = 0;
  }
};

thread_local Workspace workspace;

template <class Sum>
__device__ inline Group whole_block() {
  __shared__ Slot slots[kBlockSize * kSlotsFor<Sum>];
  return {int(threadIdx.x), kBlockSize, true, slots};
}

// `sums` holds the total, then a value for each block, then for a scan a value for each thread.
template <Operation kOperation, int Rank, class Body, class Sum>
__global__ void run_range(const Body body, const Box<Rank> box, Sum* sums, bool final_pass) {
  const int64 number = int64(blockIdx.x) * kBlockSize + threadIdx.x;
  const int64 of_block = 1 + int64(blockIdx.x);
  const int64 of_thread = 1 + int64(gridDim.x) + number;
  Sum sum = Body::Reducer::identity();
  if constexpr (kOperation == Operation::Scan) {
    if (final_pass) sum = Sum(sums[of_block] + sums[of_thread]);
  }
  if (number < box.size()) {
    int64 at[Rank];
    box.locate(number, at);
    body(at, sum, final_pass);
  }
  if constexpr (kOperation == Operation::Reduce) {
    sum = whole_block<Sum>().template reduce<typename Body::Reducer>(sum);
    if (threadIdx.x == 0) sums[of_block] = sum;
  } else if constexpr (kOperation == Operation::Scan) {
    if (final_pass) return;
    const Prefix<Sum> prefix = whole_block<Sum>().prefix(sum);
    sums[of_thread] = prefix.before;
    if (threadIdx.x == 0) sums[of_block] = prefix.total;
  }
}

// Stores the total. For a scan, also replaces each block's sum by the sum of everything before that block.
template <Operation kOperation, class Reducer, class Sum>
__global__ void join_blocks(Sum* sums, int64 blocks, Sum initial) {
  Sum mine = Reducer::identity();
  if constexpr (kOperation == Operation::Reduce) {
    for (int64 block = threadIdx.x; block < blocks; block += kBlockSize)
      mine = Reducer::join(mine, sums[1 + block]);
    mine = whole_block<Sum>().template reduce<Reducer>(mine);
    if (threadIdx.x == 0) sums[0] = Reducer::join(initial, mine);
  } else {
    const Span span = piece({0, blocks}, int(threadIdx.x), kBlockSize);
    for (int64 block = span.begin; block < span.end; ++block) mine = Sum(mine + sums[1 + block]);
    const Prefix<Sum> prefix = whole_block<Sum>().prefix(mine);
    Sum running = Sum(initial + prefix.before);
    for (int64 block = span.begin; block < span.end; ++block) {
      const Sum own = sums[1 + block];
      sums[1 + block] = running;
      running = Sum(running + own);
    }
    if (threadIdx.x == 0) sums[0] = Sum(initial + prefix.total);
  }
}

template <class Sum>
void fetch_total(const Sum* sums, Call& call) {
  const auto stream = static_cast<Stream>(call.stream);
  Sum total = Sum();
  if (succeeded(PKRT_API(GetLastError)(), call) &&
      succeeded(PKRT_API(MemcpyAsync)(&total, sums, sizeof total, PKRT_API(MemcpyDeviceToHost), stream),
                call) &&
      succeeded(PKRT_API(StreamSynchronize)(stream), call)) {
    write_result(total, call);
  }
  if (workspace.bytes > kKeptWorkspaceBytes) workspace.release();
}

template <Operation kOperation, int Rank, class Body>
void launch_range(const Body& body, Call& call) {
  using Reducer = typename Body::Reducer;
  using Sum = typename Body::Sum;
  const auto stream = static_cast<Stream>(call.stream);
  const Box<Rank> box = read_box<Rank>(call);
  const int64 blocks = (box.size() + kBlockSize - 1) / kBlockSize;
  if (blocks == 0) return write_result(read_initial<Reducer>(call), call);
  if (blocks > kMaxBlocks) {
    call.error = "the range has more iterations than a GPU has threads; launch it in parts";
    return;
  }
  Sum* sums = nullptr;
  if constexpr (kOperation != Operation::For) {
    const int64 count = 1 + blocks + (kOperation == Operation::Scan ? blocks * kBlockSize : 0);
    if (!workspace.reserve(count * sizeof(Sum), call)) return;
    sums = static_cast<Sum*>(workspace.memory);
  }
  const auto kernel = run_range<kOperation, Rank, Body, Sum>;
  kernel<<<unsigned(blocks), kBlockSize, 0, stream>>>(body, box, sums, false);
  if (!succeeded(PKRT_API(GetLastError)(), call)) return;
  if constexpr (kOperation != Operation::For) {
    join_blocks<kOperation, Reducer, Sum>
        <<<1, kBlockSize, 0, stream>>>(sums, blocks, read_initial<Reducer>(call));
    if (kOperation == Operation::Scan)
      kernel<<<unsigned(blocks), kBlockSize, 0, stream>>>(body, box, sums, true);
    fetch_total(sums, call);
  }
}

}  // namespace

// A team's slots, then its level 0 scratch memory.
extern __shared__ Slot team_memory[];

namespace {

template <Operation kOperation, class Body, class Sum>
__global__ void run_team(const Body body, const TeamShape shape, char* level1, Sum* sums) {
  const Group group{int(threadIdx.y), int(blockDim.y), threadIdx.x == 0, team_memory};
  Team team{int(blockIdx.x), int(gridDim.x), group, {}, {}, nullptr};
  team.use_scratch(shape, 0, reinterpret_cast<char*>(team_memory + blockDim.y * kSlotsFor<Sum>));
  team.use_scratch(shape, 1, level1 + scratch_bytes(shape, 1) * blockIdx.x);
  Sum sum = Body::Reducer::identity();
  body(team, sum);
  if constexpr (kOperation == Operation::Reduce) {
    sum = group.reduce<typename Body::Reducer>(sum);
    if (threadIdx.x == 0 && threadIdx.y == 0) sums[1 + int64(blockIdx.x)] = sum;
  }
}

template <Operation kOperation, class Body>
void launch_teams(const Body& body, Call& call) {
  using Reducer = typename Body::Reducer;
  using Sum = typename Body::Sum;
  const auto stream = static_cast<Stream>(call.stream);
  TeamShape shape = read_team_shape(call);
  if (shape.league_size == 0) return write_result(read_initial<Reducer>(call), call);
  // As in Kokkos, the vector length is a wish: lanes come in powers of two, within one warp.
  int lanes = 1;
  while (lanes * 2 <= least<int64>(shape.vector_length, kMaxVectorLength)) lanes *= 2;
  if (shape.team_size < 0) shape.team_size = kAutomaticTeamThreads / lanes;
  if (shape.team_size * lanes > kMaxBlockSize) {
    call.error =
        "on a GPU the team size times the vector length is at most 1024; ask for less, or for pk.AUTO";
    return;
  }

  const auto kernel = run_team<kOperation, Body, Sum>;
  const int64 shared_bytes = sizeof(Slot) * kSlotsFor<Sum> * shape.team_size + scratch_bytes(shape, 0);
  // Up to 48 kB needs no permission, but a debug variant's probe takes some of that.
  if (shared_bytes > (32 << 10) &&
      !succeeded(PKRT_API(FuncSetAttribute)(reinterpret_cast<const void*>(kernel),
                                            PKRT_API(FuncAttributeMaxDynamicSharedMemorySize),
                                            int(least<int64>(shared_bytes, 1 << 30))),
                 call)) {
    call.error =
        "the level 0 scratch size is more than this GPU's shared memory; ask for less, or use level 1";
    return;
  }
  Sum* sums = nullptr;
  if constexpr (kOperation == Operation::Reduce) {
    if (!workspace.reserve((1 + shape.league_size) * sizeof(Sum), call)) return;
    sums = static_cast<Sum*>(workspace.memory);
  }
  void* level1 = nullptr;
  const int64 level1_bytes = scratch_bytes(shape, 1) * shape.league_size;
  if (level1_bytes > 0 && !succeeded(PKRT_API(MallocAsync)(&level1, level1_bytes, stream), call)) return;

  kernel<<<unsigned(shape.league_size), dim3(lanes, unsigned(shape.team_size)), shared_bytes, stream>>>(
      body, shape, static_cast<char*>(level1), sums);
  const bool launched = succeeded(PKRT_API(GetLastError)(), call);
  if (level1 != nullptr) succeeded(PKRT_API(FreeAsync)(level1, stream), call);
  if constexpr (kOperation == Operation::Reduce) {
    if (!launched) return;
    join_blocks<kOperation, Reducer, Sum>
        <<<1, kBlockSize, 0, stream>>>(sums, shape.league_size, read_initial<Reducer>(call));
    fetch_total(sums, call);
  }
}

}  // namespace
}  // namespace pkrt
