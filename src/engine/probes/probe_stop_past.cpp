// A stop's part in going back: keeping the timeline, and showing its moments in place of the present.
#include <algorithm>

#include "engine/past/history.hpp"
#include "engine/probes/probe_stop.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

// A step must not wait for more of its tiles than this. A repeat gets them if they are wanted.
constexpr uint64_t kTileBytesOfAStop = 128 << 10;

// False if the write lies in no variable.
bool mark_edited(Moment& moment, const Evaluator::Written& write) {
  bool is_known = false;
  for (Leaves& leaves : moment.leaves) {
    for (auto& [name, leaf] : leaves) {
      if (leaf.address == 0 || write.address - leaf.address >= leaf.size) continue;
      leaf.is_edited = is_known = true;
    }
  }
  return is_known;
}

}  // namespace

Moment ProbeStop::record_present(uint64_t most_bytes) {
  try {
    return debug_launch_.record(open_, member_, most_bytes);
  } catch (const Error&) {
    if (debug_launch_.link().has_lost_agent()) throw;
    return record_moment(debug_launch_.link(), frames_of(member_), member().leaving, 0, nullptr);
  }
}

void ProbeStop::note_arrival(bool has_moved) {
  debug_launch_.follow(debug_launch_.identity_of(open_, member_));
  Timeline& timeline = debug_launch_.timeline();
  const Moment* const before = timeline.latest();
  if (before != nullptr && !has_moved) return;
  Moment moment = record_present(kTileBytesOfAStop);
  const NextStop& asked = debug_launch_.next_stop();
  const bool is_step = has_moved && asked.step == probe::Step::kNext && !asked.interrupts;
  const bool is_first = before == nullptr && debug_launch_.is_at_first_statement() && member().stepped;
  if (member().found != 0) moment.kind = Moment::Kind::kFinding;
  moment.is_seen = true;
  moment.is_stepped_to = is_step && before != nullptr && (member().stepped || moment.is_at_place_of(*before));
  const bool has_calls = asked.depth != NextStop::kAnyDepth && debug_launch_.tables().functions.size() > 1;
  moment.gap = !moment.is_stepped_to && !is_first ? Moment::Gap::kAnything
               : has_calls                        ? Moment::Gap::kCalls
                                                  : Moment::Gap::kNothing;
  moment.hides_return = hidden_.has_value();
  const Breakpoint* const hit = member_ == arrival_.member && !arrival_.breakpoints.empty()
                                    ? shared_.breakpoints.find(arrival_.breakpoints[0])
                                    : nullptr;
  if (hit != nullptr && arrival_.errors.empty()) moment.condition = hit->condition;
  timeline.add(std::move(moment));
}

void ProbeStop::note_edits() {
  const std::vector<Evaluator::Written> writes = shared_.evaluator.take_writes(debug_launch_.link());
  if (writes.empty()) return;
  open_ = debug_launch_.control().read_stop();
  Moment edit = record_present(UINT64_MAX);
  edit.kind = Moment::Kind::kEdit;
  edit.is_seen = true;
  edit.hides_return = debug_launch_.timeline().present().hides_return;
  const auto own = std::ranges::count_if(writes, [&](const auto& each) { return mark_edited(edit, each); });
  if (own != std::ssize(writes)) debug_launch_.note_change("you have assigned to an array in it");
  if (own != 0) debug_launch_.timeline().add(std::move(edit));
}

void ProbeStop::show_moment(size_t moment) {
  Timeline& timeline = debug_launch_.timeline();
  timeline.view(moment);
  if (!timeline.is_in_past()) {
    timeline.view(std::nullopt);
    return show_member(member_, timeline.present().hides_return);
  }
  const Moment& shown = timeline.moments()[moment];
  std::vector<Frame> frames = shown.frames_in_past();
  show_frames(std::move(frames), shown.hides_return && shown.leaving);
  for (Frame& frame : frames_) {
    if (!frame.scope.past) frame.scope.past.emplace();
  }
}

std::string ProbeStop::describe_place() {
  const Timeline& timeline = debug_launch_.timeline();
  return timeline.moments()[timeline.viewed()].leaving ? describe_return()
                                                       : describe_location(shared_, frames_[0]);
}

std::optional<std::string> ProbeStop::look_back(const Travel& travel) {
  Timeline& timeline = debug_launch_.timeline();
  if (travel.kind == Travel::Kind::kHistory) {
    need_own_variable(frames_.at(travel.frame), travel.text);
    if (!timeline.reaches_start()) return std::nullopt;
    selected_ = travel.frame;
    shared_.console.write(
        describe_history(shared_, context_, debug_launch_.tables(), timeline, frame(), travel.text));
    return "";
  }
  const size_t frame = travel.motion == Motion::kStep ? 0 : std::min(travel.frame, kernel_depth_ - 1);
  const std::optional<size_t> moment =
      travel.kind == Travel::Kind::kBack
          ? timeline.back()
          : timeline.forward(travel.motion, travel.line, kernel_depth_ - 1 - frame);
  if (!moment) return std::nullopt;
  show_moment(*moment);
  return describe_place();
}

std::optional<std::string> ProbeStop::travel(Travel travel) {
  note_edits();
  travel.frame = selected_;
  using enum Travel::Kind;
  if (travel.kind != kRewind && travel.kind != kCommand && travel.kind != kResume) {
    if (std::optional<std::string> place = look_back(travel)) return place;
  }
  if (!travel.index.empty()) travel.index = whole_index(travel.index);
  debug_launch_.repeat_for(travel, member_ == arrival_.member ? arrival_ : Arrival{});
  return std::nullopt;
}

bool ProbeStop::lacks_probes_for(Motion motion) const {
  const probes::GatedProbes* const gated = debug_launch_.tables().gated.get();
  if (gated == nullptr || gated->is_provisional != true || motion == Motion::kDetach) return false;
  if (motion != Motion::kContinue && motion != Motion::kSkip) return !member().leaving;
  return std::ranges::any_of(shared_.breakpoints.all(), [&](const auto& entry) {
    const Breakpoint& each = entry.second;
    return each.enabled && std::ranges::any_of(gated->bypassed, [&](const probes::Bypassed& statement) {
             return statement.line == each.line && statement.file == each.file;
           });
  });
}

bool ProbeStop::resume_after_repeat() {
  if (!arrival_.travel || arrival_.travel->kind != Travel::Kind::kResume) return false;
  const Travel travel = *std::exchange(arrival_.travel, std::nullopt);
  selected_ = std::min(travel.frame, frames_.size() - 1);
  resume(travel.motion, travel.line);
  return true;
}

std::string ProbeStop::finish_travel() {
  const Travel travel = *std::exchange(arrival_.travel, std::nullopt);
  try {
    return travel.kind == Travel::Kind::kCommand ? "" : look_back(travel).value_or("");
  } catch (const Error& error) {
    shared_.console.error(error.what());
    return "";
  }
}

void ProbeStop::leave_past() {
  note_edits();
  if (is_in_past()) show_moment(debug_launch_.timeline().moments().size() - 1);
}

}  // namespace pkdb
