// What a target does about each message from its agent and its supervisor.
#include <unistd.h>

#include "engine/checks/host_findings.hpp"
#include "engine/live/reloads.hpp"
#include "engine/target/target.hpp"

namespace pkdb {
namespace {

agent::Greeting greeting_for(const Program& program) {
  agent::Greeting greeting{
      .arguments = program.arguments, .batch = program.batch, .terminal = isatty(STDERR_FILENO) == 1};
  (program.is_module ? greeting.module : greeting.script) = program.name;
  if (program.entry_line != 0) greeting.entry_line = program.entry_line;
  if (!program.runtime.empty()) greeting.runtime = program.runtime;
  return greeting;
}

// The program can get ahead of a kernel stop: its other threads run on, and so does all of it while a
// debugger attaches for a diagnosis. The stop and its launch must last until the user has left them.
bool waits_for_kernel_stop(const supervisor::Event& event) {
  return is_any_of<agent::Stopped, agent::Prompt, agent::Running, agent::Hit, agent::Found,
                   agent::DebugLaunch, agent::LaunchEnd, supervisor::Parked>(event);
}

}  // namespace

template <class Request>
void Target::reply(typename Request::Reply answer) {
  // Outer code cannot unwind, so after `quit` its launches go on until it has ended.
  if (shutdown_ ? launches_.empty() : is_detached_)
    answer.action = shutdown_ ? orders::Action::kQuit : orders::Action::kDetach;
  link_.tell_agent(as_reply(orders_.with_orders(std::move(answer))));
}

void Target::dispatch(supervisor::Event event) {
  if (stop_ && waits_for_kernel_stop(event)) return deferred_.push_back(std::move(event));
  Console& console = shared_.console;
  match(
      event,
      // Host code.
      [&](const agent::Hello&) {
        if (link_.program().is_guest()) host_.leave();  // It is under way already.
        reply<agent::Hello>(greeting_for(program_));
      },
      [&](agent::FirstLaunch) {
        orders_.note_first_launch();
        reply<agent::FirstLaunch>();
      },
      [&](const agent::Hit& hit) { reply<agent::Hit>({.stop = host_.count(hit)}); },
      [&](const agent::Found& found) {
        const bool stops = !is_detached_ &&
                           host_.expect_finding(take_host_finding(shared_, program_, link_.family(), found));
        reply<agent::Found>({.stop = stops});
      },
      [&](agent::Interrupted asked) {
        const bool only_if_pressed = program_.observed || asked.is_called;
        reply<agent::Interrupted>(interruption_.answer_agent(only_if_pressed, is_under_way()));
      },
      [&](const agent::Stopped& stopped) {
        interruption_.note_host_stop();
        news_ = host_.begin(stopped);
      },
      [&](const agent::Prompt& prompt) {
        host_.note_prompt(prompt);
        interruption_.forget();
        state_ = State::kAtHost;
        if (shutdown_) quit_at_prompt();
      },
      [&](agent::Running) {
        host_.leave();
        hangs_.restart();
        // An editor may have changed the orders since the command that has set it going.
        if (!is_leaving()) call_agent();
      },
      [&](const agent::Inventory& news) {
        inventory_.add(news);
        // NumPy takes longer to import than all else in a first stop.
        if (!news.kernels.empty() && !program_.batch && !std::exchange(shared_.has_kernels, true))
          shared_.evaluator.ask(evaluator::Prepare{});
      },

      // Text for the user.
      [&](const agent::Output& output) {
        const std::string& text = output.text;
        output.error == true ? console.notice(text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0)))
                             : console.write(text);
        if (output.awaited) link_.acknowledge();
      },
      [&](const agent::Progress& progress) {
        is_working_ = progress.text.has_value();
        console.progress(progress.text);
      },
      [&](const agent::Profile& profile) { profile_ = profile.text; },
      [&](const supervisor::Notice& notice) { console.notice(notice.text); },

      // Debug launches.
      [&](const agent::DebugLaunch& launch) {
        reply<agent::DebugLaunch>(launches_.begin(launch, is_detached_));
      },
      [&](const supervisor::LastBoard& last) { launches_.take_in(last.board); },
      [&](supervisor::Parked) {
        launches_.catch_up();
        DebugLaunch* const launch = launches_.innermost();
        if (launch != nullptr && is_detached_) shutdown_ ? launch->abandon() : launch->disarm();
        if (launch != nullptr && launch->is_on_errand()) hangs_.restart();  // The time is pkdb's.
        if (auto arrived = launches_.arrive()) enter(std::move(arrived->stop), std::move(arrived->news));
      },
      [&](const agent::LaunchEnd& end) { reply<agent::LaunchEnd>(launches_.end(end)); },
      [&](const repeats::WatchElement& request) {
        launches_.watch(request);
        reply<repeats::WatchElement>();
      },
      [&](repeats::ReadTrace request) {
        reply<repeats::ReadTrace>({.steps = launches_.read_trace(request.first)});
      },
      [&](const agent::Checked& checked) { shared_.coverage.note_checked(checked.names, 1); },
      [&](const agent::Missed& missed) {
        shared_.coverage.note_missed(missed.names, missed.why, missed.launches);
      },
      [&](agent::Operations operations) { shared_.coverage.note_operations(operations.count); },
      [&](const agent::Generated& news) { shared_.generated.note(news); },
      [&](const agent::Unseen& unseen) { shared_.coverage.note_unseen(unseen.what); },
      [&](agent::WatchEnded ended) {
        end_watchpoint(shared_, ended.id);
        reply<agent::WatchEnded>();
      },

      // Live code.
      [&](const agent::SwapRefused& refused) {
        shared_.swaps.remove(refused.id);
        console.error(refused.text);
        reply<agent::SwapRefused>();
      },
      [&](const agent::Reloaded& reloaded) {
        follow_reload(shared_, reloaded);
        reply<agent::Reloaded>();
      },

      // Faults, and the native debugger.
      [&](reporter::CpuFault) { faults_.note_cpu_fault(); },
      [&](reporter::GpuFault fault) { faults_.note_gpu_fault(fault); },
      [&](supervisor::Frozen frozen) {
        if (is_diagnosed()) return;  // It froze of itself just as it was to be frozen.
        frozen.by_gpu_exception && !faults_.gpu_has_faulted() ? faults_.note_gpu_fault() : debugger_.resume();
      },
      [&](const supervisor::DebuggerDied& died) {
        debugger_.note_death();
        if (shutdown_ || !is_diagnosed()) return;  // The next look attaches another.
        console.error(died.text + ", so this stop is over.");
        kernel_resumed();
      },

      // The program's end.
      [&](agent::Exiting) { has_announced_exit_ = true; },
      [&](reporter::Unwinding) {
        if (shutdown_) shutdown_->note_unwinding();
      },
      [&](reporter::CleanedUp) {
        has_cleaned_up_ = true;
        if (shutdown_) shutdown_->note_cleaned_up();
      },
      [&](supervisor::AgentGone gone) { await_end(gone.supervisor_died); });
}

}  // namespace pkdb
