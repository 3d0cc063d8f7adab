// The functions that a variant of src/probe/lowered.hpp's calls on the CPU. They are part of pkdb, so that
// debugging such a language needs no compiler but its own. Every argument and result is a word or an address.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>

#include "probe/lowered_loops.hpp"
#include "python/lowered_arrays.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

namespace lowered = probe::lowered;

thread_local lowered::Thread lowered_thread;
lowered::HostLaunch lowered_launch;
LoweredArrays lowered_arrays;

lowered::Thread* find_lowered_thread() {
  return &lowered_thread;
}

uint64_t lowered_at(lowered::Thread* thread, lowered::Frame* frame, uint64_t place, uint64_t leaving) {
  return lowered::at(*thread, *frame, place, leaving != 0) ? 1 : 0;
}

uint64_t lowered_take(lowered::Thread* thread, lowered::Frame* frame, uint64_t variable, uint64_t* words) {
  return lowered::take(*thread, *frame, variable, words) ? 1 : 0;
}

// `check` takes an Occasion, and may give whether its access is to be left out.
template <auto kCheck>
uint64_t lowered_check(lowered::Thread* thread, lowered::Frame* frame, uint64_t place, uint64_t test,
                       const int64_t* words) {
  lowered::catch_up(*thread, *frame, place);
  const lowered::Occasion now{*thread, *frame, lowered::entry_at<lowered::Test>(*thread, test), words};
  if constexpr (std::is_member_function_pointer_v<decltype(kCheck)>) {
    (lowered_arrays.*kCheck)(now);
  } else if constexpr (std::is_void_v<decltype(kCheck(now))>) {
    kCheck(now);
  } else {
    return kCheck(now) ? 1 : 0;
  }
  return 0;
}

bool before_lowered_access(const lowered::Occasion& now) {
  if (lowered::is_left_out(now)) return true;
  if (now.test.role == lowered::Role::kLoad) lowered_arrays.read_one(now);
  lowered::note_old_value(now);
  return false;
}

void after_lowered_store(const lowered::Occasion& now) {
  lowered_arrays.written_one(now);
  lowered::stored(now);
}

// `words` are the loop's first index, its extent, its threads, its index's name, and whether it tells the
// threads apart. Returns whether it is to be joined.
uint64_t lowered_fork(lowered::Thread* thread, lowered::Frame* frame, uint64_t place, const uint64_t* words) {
  const probe::Loop loop{0, static_cast<int64_t>(words[0]), words[1], static_cast<uint32_t>(words[2]),
                         static_cast<uint32_t>(words[3])};
  if (!lowered::fork(lowered_launch, *thread, *frame, place, loop)) return 0;
  lowered_arrays.begin_loop(lowered_launch.loop, words[4] != 0);
  return 1;
}

void share_with_loop(const lowered::Occasion& now) {
  if (lowered_launch.loop_place == 0) lowered_arrays.share(now);
}

uint64_t lowered_join(lowered::Thread* thread, uint64_t has_forked) {
  if (has_forked == 0) return 0;
  lowered_arrays.end_loop();
  lowered::join(lowered_launch, *thread);
  return 0;
}

int64_t lowered_begin_chunk(lowered::Thread* thread, lowered::Chunk* chunk, lowered::Frame* frame,
                            uint64_t place, uint64_t member) {
  return lowered::begin_chunk(lowered_launch, *thread, *chunk, *frame, place, static_cast<uint32_t>(member));
}

uint64_t lowered_end_chunk(lowered::Thread* thread, const lowered::Chunk* chunk) {
  lowered::end_chunk(*thread, *chunk);
  return 0;
}

template <class Function>
uint64_t code_address(Function* function) {
  return reinterpret_cast<uint64_t>(function);
}

}  // namespace

void bind_lowered_probes(nb::module_& module) {
  nb::dict functions;
  functions["thread"] = code_address(find_lowered_thread);
  functions["at"] = code_address(lowered_at);
  functions["take"] = code_address(lowered_take);
  functions["before"] = code_address(lowered_check<before_lowered_access>);
  functions["loaded"] = code_address(lowered_check<lowered::loaded>);
  functions["stored"] = code_address(lowered_check<after_lowered_store>);
  functions["number"] = code_address(lowered_check<lowered::number>);
  functions["read"] = code_address(lowered_check<&LoweredArrays::read>);
  functions["writing"] = code_address(lowered_check<&LoweredArrays::writing>);
  functions["written"] = code_address(lowered_check<&LoweredArrays::written>);
  functions["scan"] = code_address(lowered_check<LoweredArrays::scan>);
  functions["unfill"] = code_address(lowered_check<&LoweredArrays::unfill>);
  functions["share"] = code_address(lowered_check<share_with_loop>);
  functions["fork"] = code_address(lowered_fork);
  functions["join"] = code_address(lowered_join);
  functions["begin_chunk"] = code_address(lowered_begin_chunk);
  functions["end_chunk"] = code_address(lowered_end_chunk);
  module.attr("LOWERED_FUNCTIONS") = functions;

  nb::dict layout = module.attr("LAYOUT");
  layout["lowered::Thread"] = sizeof(lowered::Thread);
  layout["lowered::Chunk"] = sizeof(lowered::Chunk);
  layout["lowered::Frame"] = sizeof(lowered::Frame);
  layout["Control.orders.checks.alert"] = offsetof(probe::Control, orders.checks.alert);
  layout["Control.stop.phase"] = offsetof(probe::Control, stop.phase);
  layout["kNoRoomForCells"] = uint32_t{kNoRoomForCells};
  layout["kTooManyIterations"] = uint32_t{kTooManyIterations};

  module.def("begin_lowered", [](uint64_t control, uint64_t table, bool tests_numbers) {
    lowered::begin_launch(lowered_launch, lowered_thread, reinterpret_cast<probe::Control*>(control),
                          reinterpret_cast<const uint64_t*>(table), tests_numbers);
  });
  module.def("end_lowered", [] {
    const bool has_stopped = lowered_launch.serial.control->stop.gatherings != 0;
    lowered_thread.control = nullptr;
    return std::pair(has_stopped, lowered_arrays.reset());
  });
}

}  // namespace pkdb::python
