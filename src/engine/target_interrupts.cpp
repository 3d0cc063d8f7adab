// Stopping a target that is running: Ctrl-C, and the hang timeout. target.hpp has the policy.
#include <algorithm>
#include <csignal>

#include "engine/diagnosis/cpu_diagnosis.hpp"
#include "engine/target.hpp"
#include "support/agent_signals.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

constexpr auto kAgentsChance = 100ms;
constexpr auto kProbesChance = 1500ms;
constexpr auto kLookAgain = 500ms;

}  // namespace

void Target::interrupt(bool program_has_signal) {
  if (program_.inspects()) return inspect_process();
  if (shutdown_) return shutdown_->hurry(program_has_signal);
  if (!program_has_signal) link_.program().signal(SIGINT);
  if (detached_by_user_ || wants_interrupt_) return;
  wants_interrupt_ = true;
  troubles_.looked_at_gpu = false;
  look_for_kernel_at_ = after(kAgentsChance);
  if (interrupt_debug_launch() && state_ == State::kRunning) look_for_kernel_at_ = after(kProbesChance);
}

void Target::forget_interrupt() {
  wants_interrupt_ = false;
  look_for_kernel_at_.reset();
  repeat_interrupt_at_.reset();
}

void Target::repeat_interrupt() {
  repeat_interrupt_at_ = after(kLookAgain);
  const Json newest = link_.request({{"type", "launches"}, {"most", 1}}).at("launches");
  const bool lasts = !newest.empty() && newest[0].at("running") &&
                     std::chrono::duration<double>(newest[0].at("age").get<double>()) > kAgentsChance;
  if (!lasts && (launches_.empty() || !launches_.back()->control().placed())) return;
  repeat_interrupt_at_.reset();
  interrupt(false);
}

bool Target::interrupt_debug_launch() {
  return !launches_.empty() && launches_.back()->control().placed() && launches_.back()->interrupt();
}

bool Target::stop_in_ordinary_kernel(const Json& launch) {
  std::optional<Diagnosis> diagnosis;
  std::string why =
      "the compiler has given the running instruction none, as it may for a loop that does nothing";
  try {
    attach(launch.at("device"));
    if (link_.freeze()) {
      release_debugger();
      return true;  // The event of that stop is next.
    }
    // The program has run on while the debugger attached.
    if (const std::optional<Json> current = link_.running_launch())
      diagnosis = diagnose_cpu_hang(shared_, link_, *current);
  } catch (const Error& error) {
    if (stop_ || link_.has_lost_agent()) throw;
    why = error.what();
  }
  const std::optional<Json> current = link_.running_launch(launch.at("thread"));
  if (!diagnosis && current && current->at("serial") == launch.at("serial"))
    diagnosis = unlocated_hang(launch, why);
  if (!diagnosis) {
    link_.request({{"type", "resume"}});
    release_debugger();
    return false;
  }
  enter_trouble(std::move(*diagnosis));
  return true;
}

void Target::look_for_interrupted_kernel() {
  look_for_kernel_at_.reset();  // for good, if the debugger cannot attach
  const std::optional<Json> launch = link_.running_launch();
  try {
    if (!(launch && stop_in_ordinary_kernel(*launch)) && !look_for_interrupted_gpu())
      look_for_kernel_at_ = after(kLookAgain);
  } catch (const Error& error) {
    fail("Cannot stop in the running kernel: {}. The program will stop when the kernel ends.", error.what());
  }
}

void Target::look_for_hang() {
  const double timeout = shared_.settings.hang_timeout;
  look_for_hang_at_ =
      after(std::chrono::milliseconds(static_cast<int>(std::clamp(timeout * 100, 20.0, 500.0))));
  if (program_.inspects()) return;
  const std::optional<Json> launch = link_.running_launch();
  // Outer code, such as @pk.main, is a CPU launch that may be waiting for the GPU.
  look_for_gpu_hang(timeout);
  if (state_ != State::kRunning) return;
  // Time at the prompt does not count.
  const double since_resumed = std::chrono::duration<double>(Clock::now() - resumed_at_).count();
  if (!launch || std::min(launch->at("age").get<double>(), since_resumed) < timeout) return;
  resumed_at_ = Clock::now();
  // At a prompt a debug variant's variables are worth more than the native stacks.
  if (!program_.batch && interrupt_debug_launch()) {
    shared_.console.line(
        fmt::format("{} has run for {:g} s, the hang timeout.", launch->value("kernel", ""), timeout));
    if (state_ == State::kRunning) look_for_kernel_at_ = after(kProbesChance);
    return;
  }
  // The agent must hear of breakpoints that are set at this stop.
  if (stop_in_ordinary_kernel(*launch)) link_.program().signal(agent_signals::take_orders());
}

}  // namespace pkdb
