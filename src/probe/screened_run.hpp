// How the embedded runtime's loops run the iterations of a checked variant that has a screen (screen.hpp).
#pragma once

#include "probe/screen.hpp"

#if defined(PKDB_HAS_DEVICE)
#define PKDB_RUNS_KERNEL __device__
#else
#define PKDB_RUNS_KERNEL
#endif

namespace pkdb::probe {

// Out of line, and on copies, so that the screen's variables stay in registers.
template <class Body, class Index, class Sum>
__attribute__((flatten)) PKDB_RUNS_KERNEL __attribute__((noinline)) Sum run_checked(const Body body,
                                                                                    const Index index,
                                                                                    Sum sum,
                                                                                    bool final_pass) {
  body(index.at, sum, final_pass);
  return sum;
}

// `Screened` holds the second copy of the kernel's functions. On a GPU, all threads of a block make a runner.
template <class Screened>
class ScreeningRunner {
 public:
  PKDB_RUNS_KERNEL ScreeningRunner() : control_(launch_control()) {
#if defined(PKDB_ON_DEVICE)
    // Once for the block: if every warp read the same words past its cache, they would all queue for them.
    __shared__ Outlook shared;
    if (position().seat == 0) shared = look();
    __syncthreads();
    of_block_ = shared;
#endif
  }

  template <class Body, int kRank, class Sum>
  __attribute__((always_inline)) PKDB_RUNS_KERNEL void run(const Body& body, const Body& original,
                                                           const int64_t (&at)[kRank], Sum& sum,
                                                           bool final_pass) {
    const Outlook outlook = kOnDevice ? of_block_ : look();
    if (!PKDB_RARELY(!outlook.calm)) {
      Overwritten journal[kScreenStores];
      Screened screened{Screen(*control_, outlook, journal)};
      Sum tried = sum;
      body.screened(screened, at, tried, final_pass);
      if (!screened.pkdb_screen.in_doubt()) {
        sum = tried;
        has_passed_one_ = true;
        if (kOnDevice) note_idle();
        return;
      }
      screened.pkdb_screen.undo();
    }
    Indices<kRank> index{};
    for (int axis = 0; axis < kRank; ++axis) index.at[axis] = at[axis];
    sum = run_checked(original, index, sum, final_pass);
  }

  PKDB_RUNS_KERNEL ~ScreeningRunner() {
    if (!kOnDevice && has_passed_one_) note_idle();
  }

 private:
  PKDB_INLINE void note_idle() const {
    if (is_tracked(*control_, position())) *place_of(*control_, position()) = kIdle;
  }

  PKDB_INLINE Outlook look() const {
    return PKDB_RARELY(control_ == nullptr) ? Outlook{} : outlook_of(*control_);
  }

  Control* const control_;
  Outlook of_block_{};
  bool has_passed_one_ = false;
};

}  // namespace pkdb::probe
