// The program, stopped in a kernel, as the commands see it. Probes and native stacks both give one.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/past/travel.hpp"
#include "engine/shared_state.hpp"
#include "support/text.hpp"

namespace pkdb {

struct Frame {
  std::string function;
  std::string file;
  int line = 0;
  bool in_kernel = true;
  std::vector<std::string> parameters;
  evaluator::Scope scope;
  bool of_main_thread = false;  // while another thread has made the launch

  // "yAx at yax.py:19"
  std::string describe() const;
};

// "yax.py:19"
std::string short_place(const auto& frame) {
  return base_name(frame.file) + ":" + std::to_string(frame.line);
}

// Whether it is an installed package's, or the standard library's.
bool is_library_file(std::string_view file);

std::vector<Frame> host_frames(const std::vector<launches::HostFrame>& frames, int64_t launch_count);

// What a debug launch and a recorded one have in common.
launches::Launch common_part(const auto& launch) {
  return {launch.kernel, launch.file,  launch.line,    launch.count,
          launch.device, launch.space, launch.library, launch.policy};
}

using Variables = std::vector<launches::Variable>;

// A thread of the stop's group: all the threads of a CPU, or one block of a GPU.
struct KernelThread {
  uint32_t number = 0;
  bool is_focus = false;
  std::string iteration;      // "iteration 7", if known
  std::string standing;       // "<finished>" or "<at line 18>"; empty if it is parked at the focus's line
  std::vector<Frame> frames;  // its kernel frames, if it is parked
};

// A failed check, or a watchpoint's hit.
struct Finding {
  uint8_t kind = 0;  // a probe::FindingKind
  std::string headline;
  std::vector<std::string> notes;
  bool can_be_skipped = false;  // it is about an access that has yet to be made
};

enum class StopCause {
  kRequested,  // by a breakpoint, a watchpoint, a step or Ctrl-C
  kFailedCheck,
  // The rest are diagnoses of ordinary kernels.
  kHang,  // or Ctrl-C there
  kFault,
  kIdle,  // `attach` has found no kernel
};

class KernelStop {
 public:
  virtual ~KernelStop() = default;

  StopCause cause() const { return cause_; }
  const launches::Launch& launch() const { return launch_; }
  bool on_gpu() const { return launch_.device != Device::kCpu; }
  const std::shared_ptr<const EvaluationContext>& context() const { return context_; }

  // Set if one is the cause of this stop.
  const std::optional<Finding>& finding() const { return finding_; }

  // The focus's stack, innermost first, down through the host's frames. Never empty.
  const std::vector<Frame>& frames() const { return frames_; }
  size_t selected() const { return selected_; }
  const Frame& frame() const { return frames_[selected_]; }
  void select(size_t index) { selected_ = index; }
  // Call after a command that may have changed variables.
  virtual void reread() {}

  // A step has brought the focus to a function's end, which is shown as `--Return--`.
  virtual bool has_stepped_to_return() const { return false; }
  // What the user is told on arrival, and by `why`. Whole lines.
  virtual std::string announcement() = 0;
  virtual std::string diagnosis() = 0;
  // "yAx, iteration 200 of 256, thread 1"
  virtual std::string describe_focus() = 0;
  // The PyTorch module that has made the launch, if that is known.
  virtual std::optional<agent::RunningModule> running_module() const { return std::nullopt; }
  virtual std::vector<KernelThread> threads() = 0;
  // For a GPU: every thread of the launch, grouped by line. Whole lines.
  virtual std::string survey() = 0;
  // How many threads of the launch have started and not finished.
  virtual uint64_t active_threads() = 0;
  // Makes the native debugger's current thread the focus.
  virtual void focus_native_debugger() = 0;

  // Each of these moves the focus, and returns true if the program has had to be resumed for it.
  virtual bool focus_thread(uint32_t number) = 0;
  virtual bool focus_gpu_thread(const std::vector<int64_t>& block, const std::vector<int64_t>& thread) = 0;
  virtual bool focus_iteration(const std::vector<int64_t>& index) = 0;
  // Resumes the program. `line` is for kUntil; 0 means the next greater one.
  virtual void resume(Motion motion, int line) = 0;

  // The frames are those of an earlier moment.
  virtual bool is_in_past() const { return false; }
  // Returns the new place, as whole lines; empty if it has not moved. None if the program has been resumed to
  // repeat the launch, whose stop then does the rest.
  virtual std::optional<std::string> travel(Travel travel);
  // Whether this move calls for a Travel of kind kResume.
  virtual bool lacks_probes_for(Motion /*motion*/) const { return false; }
  // Makes that move, if this is the stop that it has come back to. Returns whether it was.
  virtual bool resume_after_repeat() { return false; }

 protected:
  StopCause cause_ = StopCause::kRequested;
  launches::Launch launch_;
  std::shared_ptr<const EvaluationContext> context_;
  std::vector<Frame> frames_;
  size_t selected_ = 0;
  std::optional<Finding> finding_;
};

// pdb's two lines: "> /home/me/yax.py(10)weighted()" with `suffix` after it, and the statement.
std::string describe_location(SharedState& shared, const Frame& frame, const std::string& suffix = "");
// "-> statement", as a whole line; empty if the source is gone.
std::string describe_statement(SharedState& shared, const Frame& frame);
// "#0 weighted at yax.py:10", a line a frame.
std::string describe_stack(const std::vector<Frame>& frames, const std::string& indent = "");
// The same, with one line for each run of library frames. The launching and the selected frame are in none.
std::string describe_folded_stack(const std::vector<Frame>& frames, size_t selected);

}  // namespace pkdb
