// One debugged program: what it is doing, and the answer to everything that it or its supervisor says.
//
// A debug launch stops by parking (src/probe/mailbox.hpp). The native debugger is attached only for a hang, a
// fault or `send`, and detached when the program goes on.
//
// Ctrl-C means "stop wherever you are". In a debug launch the probes are told to stop at the next statement.
// Otherwise the agent gets the first chance; if it does not answer at once, Python is not running, and the
// native debugger looks for a kernel. An agent that is preparing a launch puts its stop off until the next
// host line, so if the kernel lasts, Ctrl-C is pressed again for the user.
#pragma once

#include "engine/diagnosis/gpu_diagnosis.hpp"
#include "engine/diagnosis/gpu_watch.hpp"
#include "engine/probes/debug_launch.hpp"
#include "engine/shutdown.hpp"

namespace pkdb {

// What a new stop has to say, in order.
struct StopNews {
  std::string banner;
  std::vector<std::string> commands;  // of the breakpoints that were hit
  bool silent = false;
  std::string location;
  std::vector<int> breakpoints;
};

struct HostPrompt {
  std::string text = "(pkdb) ";
  bool raw = false;  // it wants a line as typed
  std::string file;
  int line = 0;
};

class Target {
 public:
  enum class State { kRunning, kAtHost, kInKernel, kEnded };

  Target(SharedState& shared, const Installation& installation, Program program);
  Target(SharedState& shared, const Installation& installation, Program program, JoinedRank rank);

  State state() const { return state_; }
  bool is_stopped() const { return state_ == State::kAtHost || state_ == State::kInKernel; }
  // It runs the program, not a command at the host prompt, and has passed its first line.
  bool is_under_way() const { return state_ == State::kRunning && has_started_ && host_reason_.empty(); }
  // It is compiling, or the like.
  bool is_working() const { return is_working_; }
  // It has had Ctrl-C, and has not stopped.
  bool ignores_interrupt() const { return state_ == State::kRunning && wants_interrupt_; }
  bool is_past_its_end() const {
    return left_last_stop_ || host_reason_ == "end" || host_reason_ == "exception";
  }
  // No further stop is expected of it.
  bool is_leaving() const { return !is_stopped() && (left_last_stop_ || detached_by_user_); }
  // It has been ended because a GPU kernel has faulted.
  bool has_failed() const { return shutdown_ && shutdown_->status().value_or(0) != 0; }

  // Handles some of the events that have come, and the timers that are due. Targets has the loop round it.
  void advance();
  Deadline next_deadline() const;
  const std::optional<StopNews>& news() const { return news_; }
  std::optional<StopNews> take_news() { return std::exchange(news_, std::nullopt); }

  const Program& program() const { return program_; }
  uint64_t rank() const { return link_.rank(); }
  TargetLink& link() { return link_; }
  const HostPrompt& host_prompt() const { return prompt_; }
  // "entry", "end" and so on; empty unless the state is kAtHost.
  const std::string& host_stop_reason() const { return host_reason_; }
  // Null unless the state is kInKernel.
  KernelStop* kernel_stop() { return stop_.get(); }
  // Set while the program is stopped by a hang or a fault.
  std::optional<Diagnosis::Kind> trouble() const { return stop_ ? trouble_ : std::nullopt; }
  // Null unless a debug variant is running.
  const DebugLaunch* debug_launch() const { return launches_.empty() ? nullptr : launches_.back().get(); }
  // The program's sys.path, as last seen.
  const Json& search_path();
  int exit_status() const { return exit_status_; }
  // "killed by SIGSEGV"
  std::string describe_end();

  // At the host prompt. No line is the end of input.
  void host_command(const std::optional<std::string>& line, bool is_python = false);
  void resume_kernel(Motion motion, int line = 0);
  // The kernel stop has resumed the program itself.
  void kernel_resumed();
  // For `send`.
  void attach_at_stop();
  void interrupt(bool program_has_signal);
  // For a running program with an observer: forgets a Ctrl-C, and passes changed breakpoints on.
  void run_on();
  // Has the agent reload a kernel, or with no name all of them, as soon as it listens.
  void reload(const std::string& kernel);
  void detach();
  // Begins the program's end; `advance` sees it through. `status` is as Shutdown's. `job_is_stuck` says that
  // another rank hangs or has faulted, so that this one is likely to be waiting for it.
  void quit(std::optional<int> status, bool job_is_stuck = false);
  // Null until then.
  Shutdown* shutdown() { return shutdown_ ? &*shutdown_ : nullptr; }
  // It is stopped by a hang or a fault, and not by a check.
  bool is_stuck() const { return troubles_.is_stopped; }

 private:
  void dispatch(const Json& event);
  bool defers(const Json& event);
  void reply(Json message);
  Json orders();
  void call_agent(std::chrono::milliseconds patience = std::chrono::milliseconds(50));
  void check_timers();
  void attach(const std::string& device);
  void release_debugger();
  void note_hits(const std::vector<int>& ids, StopNews& news);
  void enter(std::unique_ptr<KernelStop> stop, const std::vector<int>& breakpoints);

  // target_events.cpp: one for each message.
  void on_hello(const Json& event);
  void on_output(const Json& event);
  void on_progress(const Json& event);
  void on_running(const Json& event);
  void on_stopped(const Json& event);
  void on_prompt(const Json& event);
  void on_hit(const Json& event);
  void on_interrupted(const Json& event);
  void on_launch(const Json& event);
  void on_launch_armed(const Json& event);
  void on_launch_end(const Json& event);
  void on_parked(const Json& event);
  void on_missed(const Json& event);
  void on_watch_ended(const Json& event);
  void on_frozen(const Json& event);
  void on_debugger_lost(const Json& event);
  void on_notice(const Json& event);
  void on_agent_gone(const Json& event);

  // target_shutdown.cpp
  Shutdown::Obstacle obstacle_to_quitting(bool job_is_stuck);
  void quit_at_prompt();
  void abandon_stop();
  void drop_debugger();
  void attend_to_shutdown();
  void on_unwinding(const Json& event);
  void on_cleaned_up(const Json& event);
  void kill();

  // live/target_live.cpp
  void on_swap_refused(const Json& event);
  void on_reloaded(const Json& event);
  void on_profile(const Json& event);
  void show_profile();

  // target_interrupts.cpp
  bool interrupt_debug_launch();
  // False if the launch has ended meanwhile.
  bool stop_in_ordinary_kernel(const Json& launch);
  void look_for_interrupted_kernel();
  void repeat_interrupt();
  void forget_interrupt();
  void look_for_hang();

  // target_trouble.cpp
  void enter_trouble(Diagnosis diagnosis);
  void leave_trouble(bool on_gpu);
  void on_fault(const Json& event);
  Deadline next_trouble_deadline() const;
  void attend_to_trouble();
  void stop_at_cpu_fault();
  void stop_at_gpu_fault();
  GpuOrigin gpu_origin();
  int64_t seconds_to_reach_gpu() const;
  void stop_without_gpu(const std::string& why);
  // Has Python held still for cuda-gdb. False if attaching just now could harm the program.
  bool hold_for_look(const Json& heartbeat);
  bool python_moves();
  // False if it cannot, or if a kernel has parked first.
  bool freeze_gpu();
  bool stop_in_gpu_kernel(const GpuOrigin& origin);
  bool look_for_interrupted_gpu();
  void look_for_gpu_hang(double timeout);
  void note_unwatchable_gpu(const Json& heartbeat);
  void give_up_looking_at_gpu(const std::string& why);
  bool waits_for_gpu();

  // target_inspection.cpp
  void inspect();
  void inspect_process();
  void watch_inspected_process();

  SharedState& shared_;
  Program program_;
  TargetLink link_;
  State state_ = State::kRunning;
  int exit_status_ = 0;

  HostPrompt prompt_;
  std::string host_reason_;
  std::optional<StopNews> news_;
  StopNews host_hits_;  // between `hit` and `stopped`
  Json search_path_ = Json::array();
  Json orders_sent_ = Json::object();
  std::vector<std::string> pending_reloads_;
  std::string profile_;  // the table to show at the end

  std::vector<std::unique_ptr<DebugLaunch>> launches_;  // outer code first
  std::unique_ptr<KernelStop> stop_;                    // may refer to them
  std::vector<Json> deferred_;                          // events that wait for the stop to end
  std::optional<Diagnosis::Kind> trouble_;
  bool attached_ = false;
  bool detached_by_user_ = false;
  bool has_started_ = false;
  bool left_last_stop_ = false;
  bool is_working_ = false;
  std::string last_refusal_;
  bool has_cleaned_up_ = false;
  std::optional<Shutdown> shutdown_;

  bool wants_interrupt_ = false;
  bool interrupt_answered_ = false;  // by a kernel stop, though the agent has yet to hear of it
  bool host_stop_is_due_ = false;    // the agent has been told to stop, and has yet to
  Deadline repeat_interrupt_at_;
  Clock::time_point resumed_at_ = Clock::now();
  Deadline look_for_kernel_at_;
  Deadline look_for_hang_at_;
  Deadline call_again_at_;
  std::chrono::milliseconds call_patience_{};

  struct {
    bool is_stopped = false;  // at a diagnosis, rather than at a probe
    bool cpu_fault_reported = false;
    bool gpu_fault_reported = false;
    uint64_t failed_launch = 0;  // the serial of the last that faulted on a CPU
    bool gpu_has_faulted = false;
    bool looked_at_gpu = false;  // since Ctrl-C
    Deadline look_at_gpu_at;
    Deadline put_off_since;  // a look, with Python standing still
    uint64_t beats_at_look = 0;
    GpuWatch gpu_watch;
    int failed_looks = 0;
    std::string why_gpu_is_unseen;  // set once looks have been given up
  } troubles_;
};

}  // namespace pkdb
