// One debugged program. It knows only whether that runs or where it stands, and hands each event to the part
// that has the policy for it. Those are the other classes of this folder, and none of them knows the target.
#pragma once

#include "engine/target/fault_watch.hpp"
#include "engine/target/hang_watch.hpp"
#include "engine/target/host_stop.hpp"
#include "engine/target/inventory.hpp"
#include "engine/target/order_sender.hpp"
#include "engine/target/shutdown.hpp"

namespace pkdb {

class Target {
 public:
  enum class State { kRunning, kAtHost, kInKernel, kEnded };

  Target(SharedState& shared, const Installation& installation, Program program);
  Target(SharedState& shared, const Installation& installation, Program program, JoinedRank rank);
  Target(SharedState& shared, Program program, JoinedChild child);

  State state() const { return state_; }
  bool is_stopped() const { return state_ == State::kAtHost || state_ == State::kInKernel; }
  // It runs the program, not a command at the host prompt, and has passed its first line.
  bool is_under_way() const {
    return state_ == State::kRunning && (host_.is_under_way() || program_.inspects());
  }
  // It is compiling, or the like.
  bool is_working() const { return is_working_; }
  bool is_child() const { return link_.is_child(); }
  // False for a child that has only started CUDA. It gets no host breakpoint and no Ctrl-C.
  bool has_launched() const { return orders_.sends_host_breakpoints(); }
  // It has had Ctrl-C, and has not stopped.
  bool ignores_interrupt() const { return state_ == State::kRunning && interruption_.is_pending(); }
  // No further stop is expected of it.
  bool is_leaving() const { return !is_stopped() && (host_.has_left_the_last() || is_detached_); }
  // It has been ended because a GPU kernel has faulted.
  bool has_failed() const { return shutdown_ && shutdown_->status().value_or(0) != 0; }
  // It is stopped in an ordinary kernel.
  bool is_diagnosed() const { return stop_cause() >= StopCause::kHang; }
  StopCause stop_cause() const {
    if (stop_) return stop_->cause();
    return host_.reason() == StopReason::kFinding ? StopCause::kFailedCheck : StopCause::kRequested;
  }

  // Handles some of the events that have come, and the timers that are due. Targets has the loop round it.
  void advance();
  Deadline next_deadline() const;
  const std::optional<StopNews>& news() const { return news_; }
  std::optional<StopNews> take_news() { return std::exchange(news_, std::nullopt); }

  const Program& program() const { return program_; }
  uint64_t rank() const { return link_.rank(); }
  TargetLink& link() { return link_; }
  const HostStop& host() const { return host_; }
  // Null unless the state is kInKernel.
  KernelStop* kernel_stop() { return stop_.get(); }
  // Null unless a debug variant is running.
  const DebugLaunch* debug_launch() const { return launches_.innermost(); }
  // Null until `quit`.
  Shutdown* shutdown() { return shutdown_ ? &*shutdown_ : nullptr; }
  const Inventory& inventory();
  int exit_status() const { return exit_status_; }
  // "killed by SIGSEGV"
  std::string describe_end();

  // At the host prompt. No line is the end of input.
  void host_command(const std::optional<std::string>& line, bool is_python = false);
  void resume_kernel(Motion motion, int line = 0);
  // A move to another moment is news, like any stop, whether or not the launch has to be repeated for it.
  void travel(Travel travel);
  // The kernel stop has resumed the program itself.
  void kernel_resumed();
  // For `send`.
  void attach_at_stop();
  void interrupt(bool program_has_signal);
  // For a running program: forgets a Ctrl-C, and passes changed breakpoints on.
  void run_on();
  // Only the latter.
  void pass_on_orders();
  // Has the agent reload a kernel, or with no name all of them, as soon as it listens.
  void reload(const std::string& kernel);
  void detach();
  // Begins the program's end; `advance` sees it through. `status` is as Shutdown's. `job_is_stuck` says that
  // another rank hangs or has faulted, so that this one is likely to be waiting for it.
  void quit(std::optional<int> status, bool job_is_stuck = false);
  // A child leaves the run at once, and goes on alone.
  void let_go();

  std::function<void()> on_losing_agent;  // before the wait for the program's end, which serves nobody else

 private:
  void check_timers();
  void call_agent(bool is_repeat = false);
  void enter(std::unique_ptr<KernelStop> stop, StopNews news);
  void enter(std::optional<Diagnosis> diagnosis);
  void report(Json entry);
  void leave_diagnosis(bool was_fault, bool on_gpu);

  // target_events.cpp
  void dispatch(supervisor::Event event);
  template <class Request>
  void reply(typename Request::Reply answer = {});

  // target_shutdown.cpp
  Shutdown::Obstacle obstacle_to_quitting(bool job_is_stuck);
  void quit_at_prompt();
  void abandon_stop();
  void attend_to_shutdown();
  void await_end(bool supervisor_died);
  void kill();

  SharedState& shared_;
  Program program_;
  TargetLink link_;
  OrderSender orders_{shared_, link_};
  HostStop host_{shared_.breakpoints, link_.rank()};
  DebugLaunches launches_{shared_, link_};
  NativeDebugger debugger_{shared_, link_};
  KernelSearch search_{shared_, link_, debugger_};
  Interruption interruption_{link_, launches_, search_};
  HangWatch hangs_{shared_, link_, debugger_, search_, launches_, interruption_};
  FaultWatch faults_{shared_, link_, debugger_};
  std::optional<Shutdown> shutdown_;

  State state_ = State::kRunning;
  std::unique_ptr<KernelStop> stop_;
  std::optional<StopNews> news_;
  std::vector<supervisor::Event> deferred_;  // They wait for the kernel stop to end.
  Inventory inventory_;
  std::string profile_;  // the table to show at the end
  int exit_status_ = 0;
  bool is_detached_ = false;  // by `detach` or `quit`
  bool is_working_ = false;
  bool has_cleaned_up_ = false;
  bool has_announced_exit_ = false;
};

}  // namespace pkdb
