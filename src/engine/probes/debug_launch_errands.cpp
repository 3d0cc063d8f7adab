// A debug launch's part in repeats, whose policy is in engine/past/errand.hpp.
#include <algorithm>

#include "engine/probes/debug_launch.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr uint64_t kStatementsAReport = 2000;

Leaf leaf_from(const repeats::Assigned& value) {
  return {.dtype = value.dtype,
          .shape = value.shape,
          .bytes = std::make_shared<std::string>(value.bytes.data),
          .size = value.bytes.data.size()};
}

}  // namespace

// --- Giving a run up ---

Focus DebugLaunch::identity_of(const OpenStop& open, uint32_t member) const {
  Focus focus = focus_on(open, member);
  // Only a GPU's vector lanes share an iteration, and a CPU may give it to another thread next time.
  if (!iterations_.is_team() || device() == Device::kCpu) focus.thread = probe::kAny;
  return focus;
}

void DebugLaunch::follow(const Focus& identity) {
  if (followed_ == identity) return;
  if (timeline_.has_edits()) note_change("you have assigned to a variable of another iteration");
  has_shown_others_ = std::exchange(followed_, identity).has_value();
  timeline_ = {};
}

void DebugLaunch::note_change(const std::string& what) {
  if (change_.empty()) change_ = what;
}

void DebugLaunch::repeat_for(const Travel& travel, Arrival present) {
  const bool is_rewind = travel.kind == Travel::Kind::kRewind;
  const char* const wish = is_rewind ? "start this launch again" : "repeat this launch to find that out";
  if (!obstacle_.empty()) fail("pkdb cannot {}: {}", wish, obstacle_);
  if (!is_rewind && !change_.empty())
    fail("pkdb cannot {}: {}, which a repeat would undo. `rewind` starts it afresh", wish, change_);
  auto errand = std::make_unique<Errand>(Errand{.order = {repeats::Task::kStop}, .focus = followed_.value()});
  if (!travel.index.empty())
    errand->focus = {.iteration = iterations_.number_of(travel.index), .pass = probe::Pass::kFinal};
  if (!is_rewind) {
    errand->retracing.emplace(timeline_);
    errand->arrival = std::move(present);
    errand->arrival.is_revisit = true;
    errand->arrival.travel = travel;
    errand->keeps_hits = !has_shown_others_;
  }
  const bool is_at_failure = errand->arrival.finding && errand->arrival.finding->kind != probe::kWrite;
  if (is_rewind ? errand->focus.iteration == followed_->iteration : is_at_failure) findings_.report_again();
  give_up({.is_rewind = is_rewind, .command = travel.kind == Travel::Kind::kCommand ? travel.text : ""},
          std::move(errand));
}

void DebugLaunch::give_up(repeats::Again again, std::unique_ptr<Errand> next) {
  ending_.again = std::move(again);
  next_errand_ = std::move(next);
  stop_nothing(true);
  link_.go_on();
}

repeats::Ending DebugLaunch::ending() const {
  repeats::Ending ending = ending_;
  ending.is_edited = !change_.empty() || timeline_.has_edits();
  if (iterations_.is_team() && iterations_.extent()[1] != probe::kMaxMembers)
    ending.team_size = iterations_.extent()[1];
  return ending;
}

// --- The run that follows ---

void DebugLaunch::take_errand(const repeats::Errand& order, std::unique_ptr<Errand> pending) {
  if (order.task == repeats::Task::kReturn && pending) {
    errand_ = std::move(pending);
  } else {
    errand_ = std::make_unique<Errand>(Errand{order, {.pass = probe::Pass::kFinal}});
    if (order.team_size) iterations_.set_team_size(*order.team_size);
    if (order.index) errand_->focus.iteration = iterations_.number_of(*order.index);
    errand_->arrival.difference = order.difference;
  }
  is_rehearsal_ = errand_->is_rehearsal();
  followed_ = errand_->focus;
}

void DebugLaunch::arm_errand(probe::Orders& orders) const {
  orders.hold = false;
  orders.patience = is_rehearsal_ ? 0 : kPatience;
  if (is_rehearsal_) {
    // Unless the real run is to stop at a bad access, that is made here as it is there.
    orders.checks.drops = (std::exchange(orders.checks.kinds, 0) & probe::kBounds) != 0;
  }
  if (errand_->keeps_hits) return;
  orders.trigger_count = 0;
  for (uint8_t& armed : orders.armed) armed &= ~probe::kHasTrigger;
}

Moment DebugLaunch::record(const OpenStop& open, uint32_t member, uint64_t most_bytes) {
  return record_moment(link_, control_->frames(open, member), open.members[member].leaving, most_bytes,
                       timeline_.latest());
}

Moment DebugLaunch::redo_edit(OpenStop& open, const Moment& edit) {
  for (size_t frame = 0; frame < edit.leaves.size(); ++frame) {
    for (const auto& [name, leaf] : edit.leaves[frame]) {
      const Leaves& now = timeline_.present().leaves.at(frame);
      if (const auto found = now.find(name);
          leaf.is_edited && found != now.end() && found->second.address != 0)
        link_.write(found->second.space, found->second.address, *leaf.bytes);
    }
  }
  open = control_->read_stop();
  Moment redone = record(open, open.stop.leader, UINT64_MAX);
  redone.kind = Moment::Kind::kEdit;
  for (size_t frame = 0; frame < edit.leaves.size(); ++frame) {
    for (auto& [name, leaf] : redone.leaves.at(frame))
      leaf.is_edited = edit.leaves[frame].contains(name) && edit.leaves[frame].at(name).is_edited;
  }
  return redone;
}

void DebugLaunch::note_store(const OpenStop& open) {
  const probe::Member& member = open.members[open.stop.leader];
  if (errand_->order.task == repeats::Task::kTrace && member.iteration != errand_->focus.iteration) return;
  for (const probe::Finding& write : control_->read_findings(open.stop.leader)) {
    const std::vector<Breakpoint*> hit = findings_.watchpoints_of(write);
    if (std::ranges::none_of(hit, [](const Breakpoint* each) { return each->id < 0; })) continue;
    const Frame place = tables_.place_of(member.site);
    const uint64_t visits = errand_->visits[{place.file, place.line}];
    ending_.store = {iterations_.index_of(member.iteration),
                     {place.file, place.line, std::max<uint64_t>(visits, 1) - 1}};
  }
}

bool DebugLaunch::reaches_mark(Moment moment) {
  Errand& errand = *errand_;
  const Frame& place = moment.frames[0];
  const std::optional<repeats::Mark>& mark = errand.order.mark;
  const uint64_t visit = moment.leaving ? UINT64_MAX : errand.visits[{place.file, place.line}]++;
  const bool is_marked =
      !mark || (mark->file == place.file && mark->line == place.line && mark->visit == visit);
  const bool has_run = errand.marked && moment.depth() <= errand.marked->depth();
  if (has_run) {  // It is shown on its own line, with what it has assigned.
    Moment after = moment;
    after.frames[0].line = errand.marked->frames[0].line;
    after.leaving = false;
    after.kind = Moment::Kind::kFinding;
    if (const auto& other = errand.order.difference->other)
      add_variable(after, other->name, leaf_from(*other));
    timeline_.view(timeline_.moments().size());
    timeline_.add(std::move(after));
  }
  if (is_marked && errand.order.difference) errand.marked = moment;
  timeline_.add(std::move(moment));
  return !is_rehearsal_ && (errand.order.difference ? has_run : is_marked);
}

bool DebugLaunch::take_moment(OpenStop& open) {
  const uint32_t member = open.stop.leader;
  Moment moment = record(open, member, UINT64_MAX);
  if (open.members[member].found != 0) moment.kind = Moment::Kind::kFinding;
  if (const size_t count = timeline_.moments().size() + 1; count % kStatementsAReport == 0)
    shared_.console.progress(fmt::format("Repeating the iteration: {} statements so far", count));
  if (!errand_->retracing) return reaches_mark(std::move(moment));
  const auto meets = [&](const std::string& condition) {
    Arrival unused{.member = member};
    return condition_holds({.condition = condition}, open, unused);
  };
  return errand_->retracing->take(std::move(moment), timeline_,
                                  {meets, [&](const Moment& edit) { return redo_edit(open, edit); }});
}

std::optional<Arrival> DebugLaunch::end_errand(const OpenStop& open, bool has_arrived) {
  const std::unique_ptr<Errand> errand = std::move(errand_);
  const std::string verdict = errand->retracing ? errand->retracing->verdict(has_arrived)
                              : has_arrived
                                  ? ""
                                  : "The iteration has not come that far in this run of the launch.";
  if (!verdict.empty()) shared_.console.line(verdict);
  apply({.focus = errand->focus});
  const uint32_t member = open.stop.leader;
  const uint8_t found = open.members[member].found;
  Arrival arrival = has_arrived ? std::move(errand->arrival) : Arrival{};
  if (found != 0 && found != probe::kWrite) arrival.finding = test_hits(open, member).finding;
  arrival.member = member;
  arrival.together.clear();
  arrival.is_recorded = has_arrived || found == 0;
  if (!has_arrived) timeline_.view(std::nullopt);
  return arrival;
}

std::optional<Arrival> DebugLaunch::arrive_on_errand(OpenStop& open) {
  const probe::Member member = open.members[open.stop.leader];
  const Focus now = focus_on(open, open.stop.leader);
  const Focus& wanted = next_stop_.focus;
  const bool is_followed = now.iteration == wanted.iteration && now.pass == wanted.pass &&
                           (wanted.thread == probe::kAny || wanted.thread == now.thread);
  const bool has_failed = member.found != 0 && member.found != probe::kWrite;
  if (is_rehearsal_ && member.found != 0) note_store(open);

  if (is_followed && (member.stepped || (member.found != 0 && errand_->retracing))) {
    if (!tables_.gated) control_->orders().focus_thread = next_stop_.focus.thread = now.thread;
    if (take_moment(open)) return end_errand(open, true);
  } else if (member.hits != 0 && std::exchange(errand_->keeps_hits, false)) {
    apply(next_stop_);  // It has held its hit back in vain, and the focus may be waiting for it.
  }
  if (has_failed) return end_errand(open, false);
  const bool is_over = is_followed && member.stepped && member.leaving && timeline_.present().depth() == 0;
  if (is_over && errand_->retracing && errand_->retracing->aim_at_nearest(timeline_)) {
    give_up({}, std::move(errand_));
    return std::nullopt;
  }
  if (is_over && !is_rehearsal_) return end_errand(open, false);
  mark_seen(open.stop.leader);
  control_->write_orders();
  link_.go_on();
  return std::nullopt;
}

}  // namespace pkdb
