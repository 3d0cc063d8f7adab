// The requests that set the program going, or stop it.
#include "dap/adapter.hpp"

namespace pkdb::dap {
namespace {

// Longer than a kernel needs to come to a stop.
constexpr auto kPauseTime = std::chrono::seconds(2);

Json resume(Adapter& adapter, const Arguments& arguments) {
  const Target& named = adapter.target_of(arguments.number("threadId"));
  const bool alone = arguments.flag("singleThread") && adapter.session->targets().are_several();
  for (const auto& target : adapter.session->targets().all()) {
    // A stop that the editor has not heard of yet must not be lost.
    if ((alone && target.get() != &named) || (target->is_stopped() && target->news())) continue;
    adapter.session->targets().resume(*target);
    adapter.forget_stop(*target);
    adapter.view_of(*target).step = Step::kNone;
    adapter.view_of(*target).pause_by.reset();
  }
  return {{"allThreadsContinued", !alone}};
}

template <Step kind>
Json step(Adapter& adapter, const Arguments& arguments) {
  const int thread = arguments.number("threadId");
  Target& target = adapter.target_of(thread);
  if (!target.is_stopped() || target.news())
    fail("This thread cannot step until it has stopped at a Python statement");
  if (const ThreadGroup* const group = adapter.group_of(thread)) {
    const std::optional<uint32_t> member = group->member;
    if (!member) fail("These threads are not stopped at a statement; `thread N` in the console moves to one");
    target.kernel_stop()->focus_thread(*member);
  }
  select_frame(target, 0);
  const size_t depth = frames_of(target).size();
  make_step(target, kind);
  adapter.forget_stop(target);
  View& view = adapter.view_of(target);
  view.step = kind;
  view.goal_depth = kind == Step::kIn ? SIZE_MAX : std::max<size_t>(depth - (kind == Step::kOut ? 1 : 0), 1);
  view.is_astray = false;
  return nullptr;
}

// Both requests end in a stop that is no step's, wherever it is.
template <Travel::Kind kind>
void go_back(Adapter& adapter, Target& target) {
  if (target.kernel_stop() == nullptr || target.news()) fail("Only a kernel that has stopped can go back");
  target.travel({kind});
  adapter.forget_stop(target);
  adapter.view_of(target).step = Step::kNone;
}

template <Travel::Kind kind>
Json go_back_in_thread(Adapter& adapter, const Arguments& arguments) {
  go_back<kind>(adapter, adapter.target_of(arguments.number("threadId")));
  return nullptr;
}

Json restart_frame(Adapter& adapter, const Arguments& arguments) {
  const Handle frame = adapter.handle(arguments.number("frameId"));
  Target& target = adapter.target_of(frame);
  if (!frames_of(target, frame.thread).at(frame.frame).in_kernel)
    fail("Only a kernel's frame can be restarted, which starts its launch again");
  if (frame.thread) target.kernel_stop()->focus_thread(*frame.thread);
  go_back<Travel::Kind::kRewind>(adapter, target);
  return nullptr;
}

Json pause(Adapter& adapter, const Arguments& /*arguments*/) {
  Targets& targets = adapter.running_session().targets();
  for (const auto& target : targets.all()) {
    View& view = adapter.view_of(*target);
    if (!view.stopped && !view.ended && target->has_launched()) view.pause_by = after(kPauseTime);
  }
  targets.interrupt(false);
  return nullptr;
}

}  // namespace

Handlers motion_requests() {
  return {{"continue", resume},
          {"next", step<Step::kOver>},
          {"stepIn", step<Step::kIn>},
          {"stepOut", step<Step::kOut>},
          {"stepBack", go_back_in_thread<Travel::Kind::kBack>},
          {"reverseContinue", go_back_in_thread<Travel::Kind::kRewind>},
          {"restartFrame", restart_frame},
          {"pause", pause}};
}

}  // namespace pkdb::dap
