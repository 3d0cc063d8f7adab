#include "engine/probes/debug_launch.hpp"

#include <algorithm>

#include "engine/probes/control_block.hpp"
#include "engine/probes/gate_block.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

using probe::Member;
using probe::Step;

constexpr uint32_t kWarpLanes = 32;

std::shared_ptr<const EvaluationContext> context_of(TargetLink& link, const agent::DebugLaunch& message) {
  evaluator::Context context{.frames = message.frames,
                             .own_frames = message.own_frames,
                             .thread = message.thread,
                             .terms = std::make_optional(message.terms),
                             .process = message.process};
  return std::make_shared<EvaluationContext>(EvaluationContext{&link, std::move(context)});
}

}  // namespace

Focus focus_on(const OpenStop& open, uint32_t member) {
  return {open.members[member].iteration, open.stop.group * open.stop.group_size + member,
          open.members[member].early ? probe::Pass::kEarly : probe::Pass::kFinal};
}

DebugLaunch::DebugLaunch(SharedState& shared, TargetLink& link, const agent::DebugLaunch& message,
                         DebugLaunch* outer)
    : shared_(shared),
      link_(link),
      outer_(outer),
      context_(context_of(link, message)),
      description_(common_part(message)),
      own_frames_(message.own_frames),
      running_module_(message.running_module),
      is_outer_(message.outer),
      is_stepped_into_(message.step),
      tables_(message.probes),
      iterations_(message.policy),
      triggers_(shared, tables_, context_, description_, message.skipped),
      findings_(shared, tables_, context_, description_, message.names) {
  if (tables_.gated) {
    remarks_ = tables_.gated->remarks;
    control_ = std::make_unique<GateBlock>(shared, link, description_, tables_, iterations_, triggers_);
  } else {
    control_ =
        std::make_unique<ControlBlock>(link, description_, tables_, iterations_, device() != Device::kCpu);
  }
}

std::optional<agent::Opening> DebugLaunch::opening() {
  probe::Orders& orders = control_->orders();
  const bool outer_steps_in = outer_ != nullptr && outer_->next_stop_.step == Step::kNext &&
                              outer_->next_stop_.depth == NextStop::kAnyDepth;
  NextStop next_stop;
  if (errand_) {
    next_stop = {errand_->focus, errand_->order.task == repeats::Task::kPass ? Step::kNone : Step::kTrace};
  } else if (is_stepped_into_ || outer_steps_in) {
    next_stop.step = Step::kNext;
    next_stop.focus.pass = shared_.settings.both_scan_passes ? probe::Pass::kEither : probe::Pass::kFinal;
  }
  apply(std::move(next_stop));
  orders.has_focus = orders.step != Step::kNone;
  const bool checks = orders.checks.kinds != 0 || orders.checks.watch_count != 0;
  // Outer code is always followed, because the kernels that it launches may stop.
  if (!orders.has_focus && orders.trigger_count == 0 && !checks && !is_outer() && !errand_)
    return std::nullopt;
  return control_->opening();
}

void DebugLaunch::place(const agent::Posted& posted) {
  control_->place_at(posted.address);
  obstacle_ = is_rehearsal_ ? "this run is only a rehearsal, which `continue` ends" : posted.obstacle;
  if (!posted.repeat) return;
  const agent::Repeat& repeat = *posted.repeat;
  std::vector<launches::HostFrame> frames = repeat.frames;
  frames.insert(frames.end(), repeat.main_frames.begin(), repeat.main_frames.end());
  EvaluationContext context = *context_;
  context.message.frames = frames;
  context.message.own_frames = repeat.frames.size();
  context_ = std::make_shared<EvaluationContext>(std::move(context));
  description_.count = repeat.count;
  own_frames_ = repeat.frames.size();
  running_module_ = repeat.running_module;
  if (tables_.gated) tables_.gated->arrays = repeat.arrays;
}

void DebugLaunch::apply(NextStop next_stop) {
  next_stop_ = std::move(next_stop);
  probe::Orders& orders = control_->orders();
  const bool seeks = next_stop_.step == Step::kSeek;
  const bool steps = next_stop_.step != Step::kNone;
  triggers_.arm(orders, seeks ? std::optional(next_stop_.targets.at(0)) : std::nullopt);
  findings_.arm(orders.checks);
  if (steps || orders.trigger_count != 0) orders.checks.alert |= probe::kAlertToProbes;
  if (steps) {
    for (size_t site = 0; site < tables_.sites.size(); ++site) orders.armed[site] |= probe::kStepping;
    for (const size_t site : next_stop_.targets) orders.armed[site] |= probe::kStepTarget;
    orders.armed[probe::kLeaveSite] = probe::kStepping;
  }
  orders.has_focus = true;
  orders.focus_iteration = next_stop_.focus.iteration;
  orders.focus_thread = next_stop_.focus.thread;
  orders.focus_pass = next_stop_.focus.pass;
  orders.follow = shared_.settings.follow;
  orders.step = next_stop_.step;
  orders.step_depth = next_stop_.depth;
  orders.gather = false;
  orders.skipping = next_stop_.skipping ? *next_stop_.skipping + 1 : 0;
  const bool focus_is_parked =
      next_stop_.focus.iteration != probe::kAny && next_stop_.focus.thread != probe::kAny;
  orders.hold = focus_is_parked;
  orders.patience = !steps || !focus_is_parked ? 0 : iterations_.is_team() ? kTeamPatience : kPatience;
  if (errand_) arm_errand(orders);
}

bool DebugLaunch::steer(NextStop next_stop) {
  if (outer_ != nullptr) {
    NextStop outer_next_stop;
    if (next_stop.ends_in_caller) outer_next_stop = {.step = Step::kNext, .depth = 0};
    outer_->steer(std::move(outer_next_stop));
  }
  if (next_stop.skipping) {
    findings_.report_again();
    note_change("you have skipped an access in it");
  }
  has_moved_ = true;
  apply(std::move(next_stop));
  control_->begin_move();
  return control_->write_orders();
}

bool DebugLaunch::interrupt() {
  errand_.reset();
  if (is_rehearsal_) ending_.is_interrupted = true;
  if (ending_.again) is_disarmed_ = false;  // A run that was given up may never end.
  // A stop may be opening, and its threads hold trigger numbers: with the table as it was, those stay true.
  return steer({.step = Step::kNext, .ends_in_caller = true, .interrupts = true});
}

void DebugLaunch::disarm() {
  note_lapse("it ran on undebugged");
  stop_nothing(false);
}

void DebugLaunch::abandon() {
  if (!findings_.any_shown()) note_lapse("the program was ended in it");
  stop_nothing(true);
}

void DebugLaunch::note_lapse(const std::string& why) {
  if (lapse_.empty()) lapse_ = why;
}

void DebugLaunch::account(uint64_t bad_accesses, const std::string& refusal) {
  note_lapse(refusal);
  findings_.account(1, bad_accesses, lapse_);
}

void DebugLaunch::stop_nothing(bool drops_bad_accesses) {
  if (outer_ != nullptr) outer_->stop_nothing(drops_bad_accesses);
  probe::Orders& orders = control_->orders();
  next_stop_ = {};
  errand_.reset();
  is_disarmed_ = true;
  // The open stop ends in good order, so that assignments take effect, and no other can begin.
  std::fill(std::begin(orders.armed), std::end(orders.armed), 0);
  orders.trigger_count = 0;
  orders.checks = {.drops = drops_bad_accesses};
  orders.step = Step::kNone;
  orders.hold = false;
  orders.gather = false;
  control_->write_orders();
}

uint32_t DebugLaunch::choose_member(const OpenStop& open) const {
  uint32_t chosen = open.stop.leader;
  const Member& leader = open.members[chosen];
  for (uint32_t member = 0; open.stop.gathered != 0 && member < open.members.size(); ++member) {
    const Member& each = open.members[member];
    const bool same_reason = each.hits == leader.hits && each.unsure == 0 && each.stepped == leader.stepped &&
                             each.found == leader.found;
    const bool lower = std::pair(each.iteration, member) < std::pair(open.members[chosen].iteration, chosen);
    if (open.parked(member) && open.same_place(member, chosen) && same_reason && lower) chosen = member;
  }
  return chosen;
}

bool DebugLaunch::condition_holds(const Breakpoint& breakpoint, const OpenStop& open, Arrival& arrival) {
  try {
    const evaluator::Evaluate request{
        breakpoint.condition, {control_->frames(open, arrival.member).at(0).scope}, evaluator::Style::kTruth};
    const evaluator::Result result = shared_.evaluator.ask(request, context_).results.at(0);
    if (result.error) throw Error(*result.error);
    return result.truth.value_or(true);
  } catch (const Error& error) {
    arrival.errors.push_back(condition_failure(breakpoint.id, error.what()));
    return true;
  }
}

void DebugLaunch::test_finding(const OpenStop& open, const probe::Finding& found, Arrival& arrival) {
  const probe::Member& member = open.members[arrival.member];
  const Frame place =
      member.record_bytes != 0 ? control_->frames(open, arrival.member).at(0) : tables_.place_of(member.site);
  if (found.kind != probe::kWrite) {
    arrival.finding = findings_.describe_failure(found, place);
    return;
  }
  for (Breakpoint* const watchpoint : findings_.watchpoints_of(found)) {
    if (std::count(arrival.breakpoints.begin(), arrival.breakpoints.end(), watchpoint->id) != 0) continue;
    const size_t errors = arrival.errors.size();
    if (!watchpoint->condition.empty() && !condition_holds(*watchpoint, open, arrival)) continue;
    if (arrival.errors.size() == errors && !watchpoint->count_hit()) continue;
    arrival.breakpoints.push_back(watchpoint->id);
    if (!arrival.finding) arrival.finding = findings_.describe_write(found, *watchpoint->watched, place);
  }
}

Arrival DebugLaunch::test_hits(const OpenStop& open, uint32_t member) {
  Arrival arrival{.member = member};
  if (open.members[member].found != 0) {
    for (const probe::Finding& found : control_->read_findings(member)) test_finding(open, found, arrival);
  }
  probe::Orders& orders = control_->orders();
  for (size_t trigger = 0; trigger < probe::kMaxTriggers; ++trigger) {
    Breakpoint* const breakpoint = triggers_.breakpoint_of(trigger);
    if ((open.members[member].hits >> trigger & 1) == 0 || breakpoint == nullptr) continue;
    const size_t errors = arrival.errors.size();
    if ((open.members[member].unsure >> trigger & 1) != 0 && !condition_holds(*breakpoint, open, arrival))
      continue;
    if (arrival.errors.size() > errors || breakpoint->count_hit()) {
      arrival.breakpoints.push_back(breakpoint->id);
    } else if (!orders.has_focus && breakpoint->condition.empty()) {
      // `ignore` counts stops, and this stop would have taken the focus.
      const Focus focus = focus_on(open, member);
      orders.has_focus = true;
      orders.focus_iteration = focus.iteration;
      orders.focus_thread = focus.thread;
      orders.focus_pass = focus.pass;
    }
  }
  return arrival;
}

void DebugLaunch::share_stop(const OpenStop& open, Arrival& arrival) {
  const Member& shown = open.members[arrival.member];
  const probe::Orders& orders = control_->orders();
  uint64_t conditional = 0;
  for (size_t trigger = 0; trigger < orders.trigger_count; ++trigger) {
    if (orders.triggers[trigger].conditional) conditional |= uint64_t{1} << trigger;
  }
  for (uint32_t member = 0; member < open.members.size(); ++member) {
    const Member& each = open.members[member];
    if (member == arrival.member || !open.parked(member) || !open.same_place(member, arrival.member))
      continue;
    const uint32_t team = open.stop.team_size;
    const bool lockstep =
        team != 0 ? each.iteration / team == shown.iteration / team
                  : device() != Device::kCpu && member / kWarpLanes == arrival.member / kWarpLanes;
    const bool same_hit =
        (each.hits & conditional) != 0 && (each.hits & ~shown.hits) == 0 && each.unsure == 0;
    if (each.iteration == shown.iteration) {  // a vector lane
      mark_seen(member);
    } else if (lockstep && same_hit && shared_.settings.follow) {
      mark_seen(member);
      arrival.together.push_back(member);
    }
  }
}

void DebugLaunch::resume_unseen() {
  control_->read_step();
  control_->write_orders();
  link_.go_on();
}

std::optional<Arrival> DebugLaunch::arrive(OpenStop& open) {
  if (is_disarmed_ || !open.parked(open.stop.leader)) {
    link_.go_on();
    return std::nullopt;
  }
  probe::Orders& orders = control_->orders();
  iterations_.set_team_size(open.stop.team_size);
  iterations_.enter(open.stop.loop);
  if (open.stop.loop.threads != 0 && !errand_ && !awaiting_gather_) control_->read_focus();
  std::fill(std::begin(orders.reported), std::end(orders.reported), false);
  std::optional<Arrival> arrival = std::exchange(awaiting_gather_, std::nullopt);
  if (!arrival && errand_ && !(arrival = arrive_on_errand(open))) return std::nullopt;
  if (!arrival) arrival = test_hits(open, choose_member(open));
  mark_seen(arrival->member);
  orders.gather = false;
  orders.skipping = 0;

  if (arrival->breakpoints.empty() && !arrival->finding && !open.members[arrival->member].stepped &&
      !arrival->is_recorded) {
    orders.hold = false;
    resume_unseen();
    return std::nullopt;
  }
  if (open.stop.gathered == 0) {
    awaiting_gather_ = std::move(arrival);
    orders.gather = true;
    resume_unseen();
    return std::nullopt;
  }
  share_stop(open, *arrival);
  for (DebugLaunch* launch = this; launch != nullptr; launch = launch->outer_) launch->has_stopped_ = true;
  return arrival;
}

std::vector<Frame> DebugLaunch::calling_frames() {
  std::vector<Frame> frames;
  if (outer_ != nullptr) frames = outer_->control_->outer_frames();
  for (Frame& frame : host_frames(context_->message.frames, description_.count)) {
    frame.of_main_thread = frame.scope.frame >= own_frames_;
    frames.push_back(std::move(frame));
  }
  return frames;
}

}  // namespace pkdb
