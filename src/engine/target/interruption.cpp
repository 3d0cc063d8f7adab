#include "engine/target/interruption.hpp"

#include "engine/interrupts.hpp"

namespace pkdb {
namespace {

using namespace std::chrono_literals;

constexpr auto kAgentsChance = 100ms;
constexpr auto kPreparationPoll = 250ms;
constexpr auto kProbesChance = 1500ms;
constexpr auto kLookAgain = 500ms;

}  // namespace

void Interruption::begin() {
  if (std::exchange(is_pending_, true)) return;
  second_gpu_look_at_.reset();
  look_at_ = after(kAgentsChance);
  if (launches_.interrupt()) await_probes();
}

void Interruption::await_probes() {
  look_at_ = after(kProbesChance);
}

void Interruption::forget() {
  is_pending_ = false;
  look_at_.reset();
  repeat_at_.reset();
}

agent::WhetherToStop Interruption::answer_agent(bool is_observed, bool is_under_way) {
  // The terminal's SIGINT may have reached the program a moment before it reached us.
  agent::WhetherToStop answer{
      .stop = is_pending_ ||
              (!is_observed && (interrupts::take() != interrupts::Source::kNone || !is_answered_))};
  // A stop in the kernel has taken the place of the one that the agent put off.
  if (!answer.stop && is_answered_ && std::exchange(host_stop_is_due_, false))
    answer.action = orders::Action::kContinue;
  is_answered_ = false;
  forget();
  if (answer.stop && is_under_way) {
    host_stop_is_due_ = true;
    repeat_at_ = after(kPreparationPoll);
  }
  return answer;
}

void Interruption::note_host_stop() {
  host_stop_is_due_ = false;
  forget();
}

void Interruption::note_kernel_stop(bool at_probe) {
  if (at_probe) host_stop_is_due_ = false;  // The launch's end says what the host does next.
  is_answered_ = true;
  forget();
}

bool Interruption::must_be_repeated() {
  if (!passed(repeat_at_)) return false;
  repeat_at_ = after(kLookAgain);
  const std::vector<launches::RecordedLaunch> newest = link_.recent_launches(1);
  const bool lasts =
      !newest.empty() && newest[0].running && std::chrono::duration<double>(newest[0].age) > kAgentsChance;
  launches_.catch_up();
  if (!lasts && launches_.armed() == nullptr) return false;
  repeat_at_.reset();
  return true;
}

std::optional<Diagnosis> Interruption::look_for_kernel() {
  if (!passed(look_at_)) return std::nullopt;
  if (launches_.catch_up() && launches_.interrupt()) {  // It has begun since Ctrl-C.
    await_probes();
    return std::nullopt;
  }
  look_at_.reset();  // for good, if the debugger cannot attach
  const std::optional<launches::RecordedLaunch> launch = link_.running_launch();
  try {
    if (auto on_cpu = launch ? search_.look_at_cpu(*launch) : KernelSearch::Outcome(); on_cpu.succeeded)
      return std::move(on_cpu.diagnosis);
    std::optional<Diagnosis> diagnosis = look_at_gpu();
    if (!diagnosis) look_at_ = after(kLookAgain);
    return diagnosis;
  } catch (const Error& error) {
    fail("Cannot stop in the running kernel: {}. The program will stop when the kernel ends.", error.what());
  }
}

std::optional<Diagnosis> Interruption::look_at_gpu() {
  const supervisor::Activity activity = link_.request(supervisor::AskActivity{});
  // Each look freezes the program, so only the first after Ctrl-C is made on trust.
  if (!activity.cuda || (second_gpu_look_at_ && (activity.idle || !passed(second_gpu_look_at_))))
    return std::nullopt;
  KernelSearch::Outcome outcome = search_.hold_python(activity, KernelSearch::kAttachSeconds);
  if (!outcome.succeeded) return std::move(outcome.diagnosis);
  const GpuOrigin origin = origin_in_program(link_);
  outcome = search_.freeze_gpu(KernelSearch::kAttachSeconds);
  if (outcome.succeeded) outcome.diagnosis = search_.examine_gpu(origin);
  second_gpu_look_at_ = after(2s);
  return std::move(outcome.diagnosis);
}

}  // namespace pkdb
