#include "engine/target/hang_watch.hpp"

#include <algorithm>

#include "support/agent_signals.hpp"

namespace pkdb {

void HangWatch::restart() {
  resumed_at_ = Clock::now();
  gpu_.restart(resumed_at_);
}

// It must hear of breakpoints that are set at this stop.
void HangWatch::signal_agent() {
  link_.program().signal(agent_signals::take_orders());
}

std::optional<Diagnosis> HangWatch::look(bool can_prompt, bool gpu_has_faulted) {
  if (!passed(next_deadline())) return std::nullopt;
  const double timeout = shared_.settings.hang_timeout;
  look_at_ =
      Clock::now() + std::chrono::milliseconds(static_cast<int>(std::clamp(timeout * 100, 20.0, 500.0)));
  const std::optional<launches::RecordedLaunch> launch = link_.running_launch();
  // Outer code, such as @pk.main, is a CPU launch that may be waiting for the GPU.
  if (auto diagnosis = gpu_has_faulted ? std::nullopt : look_at_gpu(timeout)) return diagnosis;
  const double since_resumed = std::chrono::duration<double>(Clock::now() - resumed_at_).count();
  if (!launch || std::min(launch->age, since_resumed) < timeout) return std::nullopt;
  resumed_at_ = Clock::now();
  // At a prompt a debug variant's variables are worth more than the native stacks.
  if (can_prompt && launches_.interrupt()) {
    shared_.console.line(fmt::format("{} has run for {:g} s, the hang timeout.", launch->kernel, timeout));
    interruption_.await_probes();
    return std::nullopt;
  }
  KernelSearch::Outcome outcome = search_.look_at_cpu(*launch);
  if (outcome.succeeded) signal_agent();
  return std::move(outcome.diagnosis);
}

std::optional<Diagnosis> HangWatch::look_at_gpu(double timeout) {
  const supervisor::Activity activity = link_.request(supervisor::AskActivity{});
  if (!activity.cuda) return std::nullopt;
  if (!activity.no_debugger.empty()) search_.give_up_on_gpu(activity.no_debugger);
  const bool was_confirming = gpu_.is_confirming();
  const bool is_due =
      gpu_.should_look({activity.beats, activity.serial, activity.idle}, timeout, Clock::now());
  if (const std::string& why = search_.why_gpu_is_unseen(); !why.empty()) {
    // With no look to tell one kernel from a queue of them, it takes a longer wait to make a hang.
    if (gpu_.stalled_for(Clock::now()) < 2 * timeout + KernelSearch::kAttachSeconds) return std::nullopt;
    gpu_.restart(Clock::now());
    return search_.waits_for_gpu() ? std::optional(search_.unseen_gpu_hang(why)) : std::nullopt;
  }
  if (!is_due) {
    if (was_confirming && !gpu_.is_confirming()) debugger_.release();
    return std::nullopt;
  }
  // Giving up may harm a program that was only slow, so the timeout must have passed by then.
  const int64_t patience = KernelSearch::kAttachSeconds +
                           static_cast<int64_t>(interruption_.is_pending() ? 0 : std::min(timeout, 1e9));
  KernelSearch::Outcome outcome = search_.hold_python(activity, patience);
  if (!outcome.succeeded) return std::move(outcome.diagnosis);
  GpuOrigin origin = origin_in_program(link_);
  try {
    outcome = search_.freeze_gpu(patience);
  } catch (const Error& error) {
    if (link_.has_lost_agent()) throw;
    gpu_.saw({}, timeout, Clock::now());
    if (dynamic_cast<const NeedlessLook*>(&error) == nullptr) shared_.coverage.could_not_watch(error.what());
    if (++failed_looks_ != 3) fail("The hang timeout cannot look at the GPU: {}", error.what());
    search_.give_up_on_gpu(error.what());
    return std::nullopt;
  }
  return outcome.succeeded ? examine_gpu(std::move(origin), timeout) : std::move(outcome.diagnosis);
}

std::optional<Diagnosis> HangWatch::examine_gpu(GpuOrigin origin, double timeout) {
  const native::Survey survey = link_.request(native::SurveyGpu{});
  std::vector<std::string> running(survey.kernels.size());
  std::ranges::transform(survey.kernels, running.begin(), &native::Kernel::launch_id);
  const std::optional<std::string> hung = gpu_.saw(running, timeout, Clock::now());
  if (!hung && !survey.fault) {
    if (!gpu_.is_confirming()) debugger_.release();
    debugger_.resume();
    return std::nullopt;
  }
  origin.first_kernel = hung.value_or("");
  gpu_.restart(Clock::now());
  std::optional<Diagnosis> diagnosis = search_.examine_gpu(origin);
  if (diagnosis) signal_agent();
  return diagnosis;
}

}  // namespace pkdb
