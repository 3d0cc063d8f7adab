// The memory that a debug variant of a kernel shares with the engine.
//
// One control block serves one launch. The engine writes its Orders, before the launch and then at stops or
// for Ctrl-C; the kernel writes everything else. The block is followed by two tables whose sizes
// the orders give: on a GPU, where each thread stands; and a bit for each finished iteration.
//
// The headers of this folder are compiled into kernels by g++, nvcc and hipcc, so they are C++17 and use no
// C++ library.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

namespace pkdb::probe {

constexpr uint32_t kMaxRank = 8;
constexpr uint32_t kMaxSites = 8192;
constexpr uint32_t kMaxTriggers = 64;
constexpr uint32_t kMaxInstructions = 1024;
constexpr uint32_t kMaxWatches = 16;
constexpr uint32_t kMaxMembers = 1024;
constexpr uint32_t kArenaBytes = 8U << 20;

constexpr uint64_t kAny = ~uint64_t{0};
constexpr uint16_t kNoFunction = 0xFFFF;
// The entry of Orders::armed that every function's end looks at.
constexpr uint32_t kLeaveSite = kMaxSites - 1;

// Where a thread stands: one of these, or its site plus one.
constexpr uint16_t kNotStarted = 0;
constexpr uint16_t kIdle = 0xFFFF;

// --- The mailbox (mailbox.hpp) ---

constexpr uint32_t kWindowBytes = 256 << 10;

enum Turn : uint32_t {
  kNobodyParked,
  kHostsTurn,
  kCopy,
  kWriteBack,  // the mbarrier whose shared address is the errand's `from`, if there is one
};

struct Errand {
  uint64_t from;
  uint64_t to;
  uint32_t bytes;
};

struct Mailbox {
  uint32_t turn;
  uint64_t shared_base;  // the generic address of shared address 0
  Errand errand;
  uint32_t shared_first;  // the shared addresses of the parked thread's block
  uint32_t shared_bytes;
  alignas(128) uint8_t window[kWindowBytes];
};

// How every kind of control block begins.
struct Head {
  Mailbox* mailbox;
  uint64_t bad_accesses;  // whether or not they have stopped
};

// --- Variables ---

enum class Type : uint8_t {
  kOpaque,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

enum class Kind : uint8_t {
  kOpaque,
  kScalar,  // the value itself
  kView,    // 64-bit words: the data's address, `rank` extents, `rank` strides in elements
  kList,    // as a view, with contiguous data that is private to the thread
  kTeam,    // 64-bit words: league rank, league size, team rank, team size
};

struct alignas(8) Variable {
  uint16_t name;
  Kind kind;
  Type type;
  uint8_t rank;
  bool writable;
  uint8_t element_bytes;
  bool in_shared_memory;  // in a record only: the data's address is an offset into the block's shared memory
};

// A parked thread copies its frames into the arena, innermost first, so that one read fetches a whole block
// of threads. Each FrameRecord is followed by its variables. Each Variable is followed by its words, and a
// scalar or list then by its contents twice, each padded to 8 bytes. The engine assigns to the first copy,
// and the thread takes it back if it differs from the second.
struct FrameRecord {
  uint16_t function;
  uint16_t site;
  uint16_t variables;
  uint16_t depth;
};

// Of a traced variant's thread (traced.hpp).
constexpr uint32_t kTracedBufferHead = 96;
constexpr uint32_t kTracedFrameBytes = 40;
constexpr uint32_t kTracedSlotBytes = 16;

// --- Orders ---

// One step of a compiled condition; condition.hpp gives the fields their meaning.
struct Instruction {
  uint16_t operation;
  uint16_t name;
  uint32_t count;
  int64_t operand;
};

// A breakpoint at one site.
struct Trigger {
  uint16_t site;
  uint16_t code;  // its condition: the first instruction, and how many
  uint16_t code_count;
  bool conditional : 1;  // it concerns every iteration, not only the focus
  bool ask : 1;          // the engine may wave a hit on, so gather no threads for it yet
  bool any_pass : 1;     // it also hits in a scan's early pass
};

enum class Step : uint8_t {
  kNone,
  kNext,    // the next statement no deeper than step_depth
  kUntil,   // the same, but at step_depth only a site marked kStepTarget
  kReturn,  // the end of a function no deeper than step_depth
  kSeek,    // a site marked kStepTarget
  kTrace,   // every statement and every function's end, for the engine's eyes alone
};

enum class Pass : uint8_t { kFinal, kEarly, kEither };

// Bits of Orders::armed.
constexpr uint8_t kHasTrigger = 1;
constexpr uint8_t kStepping = 2;
constexpr uint8_t kStepTarget = 4;

// What a checked variant (check.hpp) looks for.
enum FindingKind : uint8_t {
  kBounds = 1,
  kNan = 2,
  kInfinity = 4,
  kWrite = 8,
  kRace = 16,
  kInit = 32,
  kTuning = 64,  // only ever found on the host
};

// A watchpoint's elements. Strides are in bytes, positive, and the longest first.
struct Watch {
  uint64_t low;
  uint32_t element_bytes;
  uint32_t rank;
  uint64_t extent[kMaxRank];
  uint64_t stride[kMaxRank];
};

// Bits of CheckOrders::alert, which tells a checked variant's iterations what needs looking at.
constexpr uint8_t kAlertToProbes = 1;
constexpr uint8_t kAlertToWatches = 2;

struct CheckOrders {
  uint64_t watched_low;  // a range round all the watches
  uint64_t watched_bytes;
  uint32_t watch_count;
  uint8_t kinds;  // of checks
  bool ask;       // as a trigger's, for the watches
  uint8_t alert;
  bool drops;  // the program is being ended: leave out every access that is out of bounds
  Watch watches[kMaxWatches];
  uint8_t muted[kMaxSites];  // for each site, the kinds that have been reported there
};

// All zeros, they stop nothing.
struct Orders {
  // Odd while the engine writes. A thread whose verdict spans two versions decides again.
  uint32_t version;

  uint64_t focus_iteration;  // or kAny
  uint64_t focus_thread;     // or kAny
  bool has_focus;
  Pass focus_pass;
  bool follow;
  Step step;
  uint16_t step_depth;  // the focus lowers this, and turns kUntil into kNext, as it returns
  bool hold;            // after this stop, let the focus go first
  bool gather;          // do not end this stop: gather the other threads and park again
  uint32_t patience;    // naps for which other iterations keep their hits back during a step
  uint32_t trigger_count;
  uint64_t skipping;  // one more than the iteration that leaves out the access at which it has stopped; or 0

  // An index is numbered from 0, in row-major order.
  int64_t begin[kMaxRank];
  uint64_t extent[kMaxRank];
  uint64_t tracked_threads;
  uint64_t tracked_iterations;

  Trigger triggers[kMaxTriggers];
  CheckOrders checks;
  bool reported[kMaxMembers];  // the user has seen this member's stop, so it moves on
  uint8_t armed[kMaxSites];
  Instruction code[kMaxInstructions];
};

// --- What the kernel reports ---

enum Phase : uint32_t { kFree, kClaimed, kOpen, kSealed, kClosing, kHolding };

// The number of a launch's own thread while it runs no iteration of a Loop.
constexpr uint64_t kSerialCode = kAny - 2;

// Where a launch that is serial code with parallel loops in it has come to (lowered_loops.hpp).
struct Loop {
  uint64_t first;  // the number of its first iteration, for they go on from loop to loop
  int64_t begin;
  uint64_t extent;   // 0 between loops
  uint32_t threads;  // 0 in any other kind of launch
  uint32_t index;    // the name of its variable
};

struct Stop {
  uint32_t phase;
  uint32_t serial;  // of the open stop
  uint32_t joined;
  uint32_t joining;  // threads that may be about to join
  uint32_t arena_used;
  uint32_t leader;  // a member of the group
  uint32_t place;
  uint32_t gathered;
  uint32_t gatherings;
  uint64_t group;
  uint32_t group_size;
  uint32_t team_size;
  uint32_t grid[3];
  uint32_t block[3];
  Loop loop;
};

// One thread of the stop's group: an OpenMP thread, or a thread of the GPU block that stopped.
struct alignas(64) Member {
  uint32_t serial;  // the thread is parked if this is the stop's
  uint32_t record;
  uint32_t record_bytes;  // 0: the arena was full
  uint32_t native_thread;
  uint64_t iteration;  // on a CPU, kept up to date while the thread runs
  uint64_t hits;       // a bit a trigger
  uint64_t unsure;     // those of the hits whose condition the engine must test
  uint16_t where;      // on a CPU only; a GPU has the table
  uint16_t site;
  bool leaving;
  bool early;
  bool stepped;
  uint8_t found;  // the kind of the member's Finding, or 0
};

// What an access does to its element, as far as races are concerned.
enum class Touch : uint8_t {
  kNone,
  kRead,
  kAtomic,
  kStore,     // of one value, which others may store too
  kUpdate,    // any other write
  kReadBack,  // a read of what the reader has stored, or has waited for
};

// How far two accesses are from being ordered.
enum class Apart : uint8_t { kOrdered, kLanes, kThreads, kIterations };

// An access of a race.
struct Rival {
  uint64_t iteration;  // numbered as if a team had kMaxMembers threads
  uint16_t site;
  Touch touch;  // kNone if there is no race
  Apart apart;
};

constexpr uint32_t kPlaceBytes = 64;

struct Finding {
  uint16_t check;
  uint8_t kind;
  Type type;
  uint8_t element_bytes;
  uint8_t rank;       // of the index; 0 for a scalar, and for a subview's one bad index
  uint8_t part_axis;  // the dimension of the latter
  bool loaded;
  uint64_t address;
  uint64_t value[2];
  uint64_t old_value[2];
  int64_t index[kMaxRank];
  int64_t extent[kMaxRank];
  uint16_t blamed;  // one more than the site at fault, if the thread may stand at another; or 0
  Rival own;        // of a race: this access
  Rival rival;      // the earlier one. Of an unwritten scratch element, only `site`: where its view was made.
  char allocated[kPlaceBytes];  // of any other unwritten element: "FILE:LINE"
};

// --- Shadow memory (shadow.hpp), which the agent sets up for each launch ---

constexpr uint32_t kMaxRegions = 64;
constexpr uint32_t kMaxGapped = 8;
constexpr uint32_t kIterationCellBytes = 16;
constexpr uint32_t kTeamCellBytes = 64;

// Memory that the launch may write. It has a cell for every 2^shift bytes.
struct Region {
  uint64_t low;
  uint64_t bytes;
  uint64_t cells;
  uint64_t shift;
};

// Memory whose unwritten elements hold the mark of unwritten.hpp.
struct Unfilled {
  uint64_t low;
  uint64_t bytes;
  char allocated[kPlaceBytes];
};

// The memory that a kernel takes for an array's, if it does not know of the gaps between the elements.
struct Gapped {
  uint64_t low;
  uint64_t bytes;
  Watch elements;
};

// Why some access has gone unchecked.
enum Lapse : uint32_t { kNoRegion = 1, kNoScratchCells = 2, kCellIsBusy = 4 };

struct Shadows {
  uint64_t lapses;  // the address of a 32-bit word for them; 0 if the launch has no shadow memory
  uint64_t low;     // a range round all the regions
  uint64_t bytes;
  uint64_t region_count;
  uint64_t unfilled_count;
  uint64_t gapped_count;
  uint64_t number_bits;         // enough for an iteration's number; 0 if races are not looked for
  uint64_t has_teams_of_one;    // the policy says so, and does not leave it to the device
  uint64_t scratch;             // the cells of all teams' scratch views
  uint64_t scratch_cells_each;  // for one team
  Region regions[kMaxRegions];
  Unfilled unfilled[kMaxRegions];
  Gapped gapped[kMaxGapped];
};

struct Control {
  Head head;
  alignas(128) Orders orders;
  alignas(128) Stop stop;
  Member members[kMaxMembers];
  Finding findings[kMaxMembers];
  // Where loads and stores go that are left out.
  alignas(64) uint64_t zeros[2];
  alignas(64) uint64_t sink[2];
  uint32_t watch_lock;
  Shadows shadows;
  uint64_t arena[kArenaBytes / 8];
};

}  // namespace pkdb::probe
