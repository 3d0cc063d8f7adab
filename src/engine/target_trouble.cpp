// Faults, and hangs on a GPU: how a target comes to such a stop, and how it leaves one.
//
// A fault is reported by the reporter (src/python/reporter.hpp) with no debugger attached. On a CPU the
// reporter holds the thread, and on a GPU the driver holds the device, until the user has seen it. Nobody may
// be left waiting after that, so every way out of here lets go, or else ends the program and says why.
#include <algorithm>
#include <csignal>
#include <thread>

#include "engine/diagnosis/cpu_diagnosis.hpp"
#include "engine/diagnosis/gpu_diagnosis.hpp"
#include "engine/diagnosis/native_stop.hpp"
#include "engine/diagnosis/report.hpp"
#include "engine/target.hpp"
#include "support/agent_signals.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kAttachSeconds = 10;
// How long Python may take to run again, once it is let go, if it is not waiting for the GPU.
constexpr auto kPythonsChance = 2s;
// A program that has no primary context for this long is not making one: it has its own, or none.
constexpr auto kContextsChance = 5s;

// cuda-gdb was too slow for a look, but the program has shown by itself that no kernel holds it up.
class NeedlessLook : public Error {
 public:
  using Error::Error;
};

Diagnosis unreachable_hang(const Json& launches, const Json& python_stack, const std::string& why,
                           const char* advice) {
  const bool recorded = !launches.empty() && launches[0]["device"] == "cuda";
  Json launch = recorded ? launches[0] : unrecorded_launch("<unknown kernel>", "cuda", "CUDA");
  if (!recorded) launch["host"] = python_stack;
  Diagnosis diagnosis{.groups = {{.label = recorded ? "The newest recorded launch" : "Where Python is",
                                  .frames = {{.function = launch.at("kernel")}},
                                  .launch = launch}}};
  const std::vector<Frame> waiting = host_frames(python_stack, 0);
  diagnosis.remarks.push_back(fmt::format("the warps cannot be shown: {}{}. {}", why,
                                          waiting.empty() ? "" : ", with Python in " + waiting[0].describe(),
                                          advice));
  return diagnosis;
}

}  // namespace

void Target::enter_trouble(Diagnosis diagnosis) {
  if (!program_.report.empty()) {
    shared_.diagnoses.push_back(diagnosis_as_json(shared_, diagnosis));
    try {
      write_report(program_.report, shared_.diagnoses);
    } catch (const Error& error) {
      shared_.console.error(error.what());
    }
  }
  const Diagnosis::Kind kind = diagnosis.kind;
  enter(std::make_unique<NativeStop>(shared_, link_, std::move(diagnosis)), {});
  trouble_ = kind;
  troubles_.is_stopped = true;
}

void Target::leave_trouble(bool on_gpu) {
  const bool was_fault = std::exchange(trouble_, std::nullopt) == Diagnosis::Kind::kFault;
  troubles_.is_stopped = false;
  if (!launches_.empty() && launches_.back()->control().placed() && (was_fault ? !on_gpu : detached_by_user_))
    launches_.back()->disarm();
  if (was_fault && !on_gpu) link_.request({{"type", "faults"}, {"release", true}});
  attached_ = false;
  try {
    link_.request({{"type", "detach"}});
  } catch (const Error&) {
    // After most exceptions cuda-gdb kills the program, even as it lets go.
    if (!was_fault || !on_gpu) throw;
    shared_.console.notice("A process cannot go on after this CUDA fault, so cuda-gdb has ended it.");
  }
}

// --- Faults ---

void Target::on_fault(const Json& event) {
  (event.at("device") == "cpu" ? troubles_.cpu_fault_reported : troubles_.gpu_fault_reported) = true;
}

Deadline Target::next_trouble_deadline() const {
  if (troubles_.cpu_fault_reported || troubles_.gpu_fault_reported) return Clock::now();
  return program_.inspects() ? after(200ms) : Deadline();
}

void Target::attend_to_trouble() {
  if (program_.inspects()) return watch_inspected_process();
  if (std::exchange(troubles_.cpu_fault_reported, false)) return stop_at_cpu_fault();
  if (std::exchange(troubles_.gpu_fault_reported, false)) return stop_at_gpu_fault();
}

void Target::stop_at_cpu_fault() {
  const auto held = [this] { return link_.request({{"type", "faults"}}).at("faults"); };
  const Json faults = held();
  if (faults.empty()) return;  // They were let go with the one that was shown.
  const std::optional<Json> launch = link_.running_launch(faults[0].at("thread"));
  std::optional<Diagnosis> diagnosis;
  // Once the user has let a launch fail, its other threads and its handlers' signals need no stop.
  if (launch && !detached_by_user_ && (*launch)["serial"] != troubles_.failed_launch) {
    try {
      attach("cpu");
      link_.freeze();
      diagnosis = diagnose_cpu_fault(shared_, link_, *launch, held());
    } catch (const std::exception& error) {
      diagnosis = unlocated_fault(*launch, describe_cpu_fault(faults[0]), error.what());
    }
  }
  if (diagnosis) {
    troubles_.failed_launch = launch->at("serial");
    return enter_trouble(std::move(*diagnosis));
  }
  link_.request({{"type", "faults"}, {"release", true}});
  link_.request({{"type", "resume"}});
  release_debugger();
}

void Target::stop_at_gpu_fault() {
  // A faulted context is dead for good, so there is one such stop.
  if (std::exchange(troubles_.gpu_has_faulted, true)) return;
  GpuOrigin origin = gpu_origin();
  origin.fault_reported = true;
  std::optional<Diagnosis> diagnosis;
  std::string why = "cuda-gdb finds no exception on the GPU";
  try {
    attach("cuda");
    link_.freeze();
    diagnosis = diagnose_gpu(shared_, link_, origin);
    if (!diagnosis || diagnosis->kind != Diagnosis::Kind::kFault) {
      // The driver may hand the exception over only once it runs under the debugger.
      link_.request({{"type", "resume"}});
      std::this_thread::sleep_for(500ms);
      link_.freeze();
      diagnosis = diagnose_gpu(shared_, link_, origin);
    }
  } catch (const std::exception& error) {
    why = error.what();
  }
  if (!diagnosis || diagnosis->kind != Diagnosis::Kind::kFault) {
    Json launch = unrecorded_launch("<unknown kernel>", "cuda", "CUDA");
    launch["host"] = origin.python_stack;
    diagnosis = unlocated_fault(launch, "device error", why);
    diagnosis->remarks.emplace_back(
        "`--check bounds` finds an access outside an array in a new run, and "
        "`launches` lists the latest kernels");
  }
  enter_trouble(std::move(*diagnosis));
  if (!detached_by_user_) return;
  shared_.console.write(take_news()->location);
  kernel_resumed();
}

// --- Hangs on a GPU ---

GpuOrigin Target::gpu_origin() {
  return {.process = link_.program().pid(),
          .has_agent = true,
          .python_stack = link_.request({{"type", "python_stack"}}).at("frames")};
}

// Giving up may harm a program that was only slow, so the timeout must have passed by then.
int64_t Target::seconds_to_reach_gpu() const {
  return kAttachSeconds +
         static_cast<int64_t>(wants_interrupt_ ? 0 : std::min(shared_.settings.hang_timeout, 1e9));
}

void Target::stop_without_gpu(const std::string& why) {
  const Json launches = link_.request({{"type", "launches"}, {"most", 1}}).at("launches");
  const char* const advice =
      troubles_.why_gpu_is_unseen.empty()
          ? "The driver may be blocked loading a module behind the kernel; try again with "
            "CUDA_LAUNCH_BLOCKING=1"
          : "The program has waited for a busy GPU all this time, for one kernel or for a long queue of them";
  enter_trouble(unreachable_hang(launches, gpu_origin().python_stack, why, advice));
}

bool Target::hold_for_look(const Json& heartbeat) {
  const Clock::time_point now = Clock::now();
  if (std::exchange(troubles_.beats_at_look, heartbeat.at("beats")) != heartbeat["beats"] ||
      !troubles_.put_off_since)
    troubles_.put_off_since = now;
  const auto waited = now - *troubles_.put_off_since;
  const bool needs_context = heartbeat.at("serial") == 0 && waited < kContextsChance;
  const std::string hazard =
      link_.request({{"type", "hold"}, {"needs_context", needs_context}}).value("hazard", "");
  const int64_t patience = seconds_to_reach_gpu();
  const bool is_stuck =
      hazard == "loading" && !heartbeat.at("idle") && waited > std::chrono::seconds(patience);
  if (hazard.empty() || is_stuck) troubles_.put_off_since.reset();
  if (is_stuck) stop_without_gpu(fmt::format("a library has been loading for {} s", patience));
  return hazard.empty();
}

bool Target::python_moves() {
  const auto beats = [this] { return link_.request({{"type", "heartbeat"}}).value("beats", uint64_t{0}); };
  const uint64_t before = beats();
  for (const Deadline deadline = after(kPythonsChance); !passed(deadline);
       std::this_thread::sleep_for(20ms)) {
    if (beats() != before || link_.has_lost_agent()) return true;
  }
  return false;
}

bool Target::waits_for_gpu() {
  return link_.request({{"type", "in_driver"}}).at("in_driver");
}

bool Target::freeze_gpu() {
  const int64_t patience = seconds_to_reach_gpu();
  if (link_.request({{"type", "attach"}, {"device", "cuda"}, {"patience", patience}}).contains("stuck")) {
    const std::string why = fmt::format("cuda-gdb could not attach in {} s", patience);
    if (python_moves()) throw NeedlessLook(why + ", though the program is running");
    if (!waits_for_gpu()) throw NeedlessLook(why + ", though the program is not waiting for the GPU");
    stop_without_gpu(why);
    return false;
  }
  attach("cuda");
  if (!link_.freeze()) return true;
  release_debugger();
  return false;
}

bool Target::stop_in_gpu_kernel(const GpuOrigin& origin) {
  std::optional<Diagnosis> diagnosis;
  try {
    diagnosis = diagnose_gpu(shared_, link_, origin);
  } catch (const std::exception& error) {
    shared_.console.error(std::string("Cannot diagnose the GPU: ") + error.what());
  }
  if (diagnosis) {
    troubles_.gpu_has_faulted = troubles_.gpu_has_faulted || diagnosis->kind == Diagnosis::Kind::kFault;
    enter_trouble(std::move(*diagnosis));
    return true;
  }
  release_debugger();
  link_.request({{"type", "resume"}});
  return false;
}

bool Target::look_for_interrupted_gpu() {
  const Json heartbeat = link_.request({{"type", "heartbeat"}});
  if (!heartbeat.at("cuda")) return false;
  // Each look freezes the program, so only the first after Ctrl-C is made on trust.
  if (troubles_.looked_at_gpu && (heartbeat.at("idle") || !passed(troubles_.look_at_gpu_at))) return false;
  if (!hold_for_look(heartbeat)) return stop_ != nullptr;
  troubles_.looked_at_gpu = true;
  const GpuOrigin origin = gpu_origin();
  const bool stopped = freeze_gpu() ? stop_in_gpu_kernel(origin) : stop_ != nullptr;
  troubles_.look_at_gpu_at = after(2s);
  return stopped;
}

void Target::give_up_looking_at_gpu(const std::string& why) {
  if (!std::exchange(troubles_.why_gpu_is_unseen, why).empty()) return;
  shared_.console.notice("pkdb: the hang timeout cannot look at the GPU: " + why);
  shared_.coverage.could_not_watch(why);
}

void Target::note_unwatchable_gpu(const Json& heartbeat) {
  if (const std::string why = heartbeat.value("no_debugger", ""); !why.empty()) give_up_looking_at_gpu(why);
}

void Target::look_for_gpu_hang(double timeout) {
  GpuWatch& watch = troubles_.gpu_watch;
  const Json heartbeat = link_.request({{"type", "heartbeat"}});
  if (!heartbeat.at("cuda") || troubles_.gpu_has_faulted) return;
  note_unwatchable_gpu(heartbeat);
  const bool was_confirming = watch.is_confirming();
  const bool is_due = watch.should_look({heartbeat.at("beats"), heartbeat.at("serial"), heartbeat.at("idle")},
                                        timeout, Clock::now());
  if (!troubles_.why_gpu_is_unseen.empty()) {
    // With no look to tell one kernel from a queue of them, it takes a longer wait to make a hang.
    if (watch.stalled_for(Clock::now()) < 2 * timeout + kAttachSeconds) return;
    watch.restart(Clock::now());
    if (waits_for_gpu()) stop_without_gpu(troubles_.why_gpu_is_unseen);
    return;
  }
  if (!is_due) {
    if (was_confirming && !watch.is_confirming()) release_debugger();
    return;
  }
  if (!hold_for_look(heartbeat)) return;
  GpuOrigin origin = gpu_origin();
  try {
    if (!freeze_gpu()) return;
  } catch (const Error& error) {
    if (link_.has_lost_agent()) throw;
    watch.saw({}, timeout, Clock::now());
    if (dynamic_cast<const NeedlessLook*>(&error) == nullptr) shared_.coverage.could_not_watch(error.what());
    if (++troubles_.failed_looks == 3) return give_up_looking_at_gpu(error.what());
    fail("The hang timeout cannot look at the GPU: {}", error.what());
  }
  const Json survey = link_.request({{"type", "survey"}, {"threads", false}});
  std::vector<std::string> running;
  for (const Json& kernel : survey.at("kernels")) running.push_back(kernel.at("launch_id"));
  const std::optional<std::string> hung = watch.saw(running, timeout, Clock::now());
  if (!hung && survey["fault"].is_null()) {
    if (!watch.is_confirming()) release_debugger();
    link_.request({{"type", "resume"}});
    return;
  }
  origin.first_kernel = hung.value_or("");
  watch.restart(Clock::now());
  // The agent must hear of breakpoints that are set at this stop.
  if (stop_in_gpu_kernel(origin)) link_.program().signal(agent_signals::take_orders());
}

}  // namespace pkdb
