#include "engine/probes/probe_stop.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

using probe::Step;

ProbeStop::ProbeStop(SharedState& shared, DebugLaunch& launch, OpenStop open, Arrival arrival)
    : shared_(shared),
      debug_launch_(launch),
      open_(std::move(open)),
      arrival_(std::move(arrival)),
      grid_(open_.stop),
      callers_(launch.calling_frames()) {
  launch_ = launch.description();
  launch_.device = launch.device();
  context_ = launch.context();
  finding_ = arrival_.finding;
  if (finding_ && finding_->kind != probe::kWrite) cause_ = StopCause::kFailedCheck;
  shared_.evaluator.take_writes(launch.link());
  show_member(arrival_.member, launch.next_stop().hides_return);
  if (!arrival_.is_recorded) {
    note_arrival(true);
    return;
  }
  launch.timeline().present().is_seen = true;
  show_moment(launch.timeline().viewed());
}

std::vector<Frame> ProbeStop::frames_of(uint32_t member) const {
  if (open_.members[member].record_bytes != 0) return debug_launch_.control().frames(open_, member);
  // The probe's buffer was full: the place is known, the variables are not.
  const ProbeTables& tables = debug_launch_.tables();
  Frame frame = tables.place_of(open_.members[member].site);
  Variables variables;
  tables.add_missing(variables, open_.members[member].site, "too large to record");
  frame.scope = tables.scope_of(variables, frame.file, launch_.count);
  return {frame};
}

void ProbeStop::show_member(uint32_t member, bool hides_return) {
  member_ = member;
  debug_launch_.mark_seen(member);
  show_frames(frames_of(member), hides_return && open_.members[member].leaving);
}

void ProbeStop::show_frames(std::vector<Frame> frames, bool hides_return) {
  frames_ = std::move(frames);
  hidden_.reset();
  if (hides_return && frames_.size() > 1) {
    hidden_ = frames_.front();
    frames_.erase(frames_.begin());
  }
  kernel_depth_ = frames_.size();
  frames_ = shared_.generated.with_origins(std::move(frames_));
  frames_.insert(frames_.end(), callers_.begin(), callers_.end());
  selected_ = 0;
}

void ProbeStop::switch_member(uint32_t member) {
  show_member(member, hidden_.has_value() || debug_launch_.next_stop().hides_return);
  note_arrival(false);
}

void ProbeStop::reread() {
  if (is_in_past()) return;
  const size_t selected = selected_;
  open_ = debug_launch_.control().read_stop();
  show_member(member_, hidden_.has_value());
  selected_ = selected;
}

// --- What the user is told ---

std::string ProbeStop::describe_return() {
  const Frame& returning = hidden_ ? *hidden_ : frames_[0];
  std::string value = "None";
  const Json& variables = returning.scope.variables;
  if (std::any_of(variables.begin(), variables.end(),
                  [](const Json& each) { return each["name"] == "__return__"; })) {
    const evaluator::Evaluate request{
        "__return__", {returning.scope}, evaluator::Style::kRepr, shared_.settings.print_elements};
    value = shared_.evaluator.ask(request, context_).results.at(0).text.value_or("<unreadable>");
  }
  if (!hidden_) return "--Return--\n" + describe_location(shared_, returning, "->" + value);
  return fmt::format("{}() returned {}\n", returning.function, value) +
         describe_location(shared_, frames_[0]);
}

// It is unless the user has just stepped it.
bool ProbeStop::focus_is_news() const {
  const Focus& asked = debug_launch_.next_stop().focus;
  if (open_.stop.loop.threads != 0 && asked.iteration != member().iteration) return true;
  return (asked.iteration == probe::kAny || asked.thread == probe::kAny) && !debug_launch_.is_outer();
}

bool ProbeStop::has_stepped_to_return() const {
  const NextStop& asked = debug_launch_.next_stop();
  return !is_in_past() && member().leaving && !hidden_ && !focus_is_news() && !asked.interrupts &&
         asked.step != Step::kSeek;
}

std::string ProbeStop::announcement() {
  if (arrival_.travel) return finish_travel();
  const Frame& top = frames_[0];
  const NextStop& next_stop = debug_launch_.next_stop();
  const std::string focus = "  " + describe_focus() + "\n";
  const auto headline = [&](const char* event) {
    return fmt::format("{} kernel {} at {}\n{}", launch_.space, event, shared_.generated.place_of(top),
                       focus);
  };
  if (const std::optional<repeats::Difference>& difference = arrival_.difference) {
    std::string text = difference->headline + "\n" + focus + describe_statement(shared_, top);
    for (const std::string& note : difference->notes) text += note + "\n";
    return text;
  }
  if (finding_ || !arrival_.breakpoints.empty()) {
    std::string text = (finding_ ? finding_->headline + "\n" + focus : headline("breakpoint hit")) +
                       describe_statement(shared_, top);
    if (finding_) {
      for (const std::string& note : finding_->notes) text += note + "\n";
    } else if (!arrival_.together.empty()) {
      text += fmt::format("{} hit it at the same moment; parallel_print compares them.\n",
                          counted(arrival_.together.size(), "other thread"));
    }
    for (const std::string& error : arrival_.errors) text += "*** " + error + "\n";
    return text;
  }
  if (next_stop.interrupts) return headline("interrupted") + describe_statement(shared_, top);

  std::string text = focus_is_news() ? focus.substr(2) : "";
  if (next_stop.step == Step::kSeek && member().leaving) {
    text += fmt::format("It has run to its end without coming to line {}.\n",
                        debug_launch_.tables().sites.at(next_stop.targets.at(0)).line);
  }
  return text + (member().leaving ? describe_return() : describe_location(shared_, top));
}

std::string ProbeStop::diagnosis() {
  if (finding_) {
    std::string text =
        fmt::format("{}\n  {}\n{}", finding_->headline, describe_focus(), describe_stack(frames_, "  "));
    for (const std::string& note : finding_->notes) text += note + "\n";
    return text;
  }
  const std::string cause = !arrival_.breakpoints.empty()
                                ? fmt::format("breakpoint {}", fmt::join(arrival_.breakpoints, ", "))
                            : debug_launch_.next_stop().interrupts ? "an interrupt"
                                                                   : "a step";
  return fmt::format("{} kernel stopped by {}\n  {}\n{}", launch_.space, cause, describe_focus(),
                     describe_stack(frames_, "  "));
}

std::string ProbeStop::describe_focus() {
  const std::string kernel = frames_[kernel_depth_ - 1].function;
  if (debug_launch_.is_outer()) return kernel + ", between launches";
  if (member().iteration == probe::kSerialCode) return kernel + ", in serial code";
  return fmt::format(
      "{}, {}, {}{}", kernel, debug_launch_.iterations().describe(member().iteration),
      on_device() ? grid_.describe(open_.stop.group, member_) : fmt::format("thread {}", member_),
      member().early ? ", before the final pass" : "");
}

// --- The other threads ---

std::vector<uint16_t> ProbeStop::group_standing() {
  if (on_device())
    return debug_launch_.control().read_where(open_.stop.group * open_.members.size(), open_.members.size());
  std::vector<uint16_t> standing;
  standing.reserve(open_.members.size());
  for (const probe::Member& each : open_.members) standing.push_back(each.where);
  return standing;
}

std::string ProbeStop::describe_standing(uint16_t where) const {
  // A checked launch's quick iterations do not say where they are.
  if (debug_launch_.tables().is_checked && !is_in_kernel(where)) return "<not stopped>";
  if (where == probe::kNotStarted) return "<no iteration>";
  if (where == probe::kIdle) return "<finished>";
  const Frame place = debug_launch_.tables().place_of(where - 1);
  if (place.file == frames_[0].file) return fmt::format("<at line {}>", place.line);
  return fmt::format("<at line {} of {}>", place.line, base_name(place.file));
}

std::vector<KernelThread> ProbeStop::threads() {
  if (is_in_past()) {  // Nothing is known of the others then.
    return {{member_,
             true,
             debug_launch_.iterations().title(member().iteration),
             "",
             {frames_.begin(), frames_.begin() + static_cast<ptrdiff_t>(kernel_depth_)}}};
  }
  const std::vector<uint16_t> standing = group_standing();
  std::vector<KernelThread> threads;
  for (uint32_t number = 0; number < open_.members.size(); ++number) {
    KernelThread thread{.number = number, .is_focus = number == member_};
    const bool parked = open_.parked(number);
    if (parked) thread.frames = frames_of(number);
    const bool beside_focus =
        parked && open_.same_place(number, member_) &&
        thread.frames[0].function == (hidden_ ? hidden_->function : frames_[0].function);
    if (beside_focus && hidden_) thread.frames.erase(thread.frames.begin());
    if (!beside_focus)
      thread.standing = number < standing.size() ? describe_standing(standing[number]) : "<not tracked>";
    if (parked || (!on_device() && is_in_kernel(standing[number]))) {
      thread.iteration = debug_launch_.iterations().title(open_.members[number].iteration);
    }
    threads.push_back(std::move(thread));
  }
  return threads;
}

std::string ProbeStop::survey() {
  return grid_.survey(debug_launch_.control().read_where(0, grid_.thread_count()), debug_launch_.tables(),
                      focus_on(open_, member_).thread);
}

uint64_t ProbeStop::active_threads() {
  const std::vector<uint16_t> standing =
      on_device() ? debug_launch_.control().read_where(0, grid_.thread_count()) : group_standing();
  return std::ranges::count_if(standing, is_in_kernel);
}

void ProbeStop::focus_native_debugger() {
  TargetLink& link = debug_launch_.link();
  link.request(supervisor::Freeze{.briefly = true});
  if (on_device()) {
    link.request(native::FocusKernel{launch_.kernel, debug_launch_.control().address()});
    link.request(
        native::FocusGpuThread{grid_.block_coordinates(open_.stop.group), grid_.thread_coordinates(member_)});
  } else {
    link.request(native::FocusHostThread{member().native_thread});
  }
}

// --- Moving the focus ---

bool ProbeStop::focus_thread(uint32_t number) {
  if (number >= open_.members.size())
    fail("There is no thread {}: they are 0 to {}", number, open_.members.size() - 1);
  if (open_.parked(number)) {
    leave_past();
    switch_member(number);
    return false;
  }
  const std::vector<uint16_t> standing = group_standing();
  if (number < standing.size() && standing[number] == probe::kIdle) fail("Thread {} has finished", number);
  if (number < standing.size() && standing[number] == probe::kNotStarted)
    fail("Thread {} has no iteration", number);
  // It is between two probes, and its variables can be had at the next.
  go({.focus = {.thread = open_.stop.group * open_.members.size() + number},
      .step = Step::kNext,
      .ends_in_caller = true});
  return true;
}

bool ProbeStop::focus_gpu_thread(const std::vector<int64_t>& block, const std::vector<int64_t>& thread) {
  const uint64_t group = grid_.block_number(block);
  const uint64_t number = grid_.thread_number(thread);
  if (group == open_.stop.group) return focus_thread(static_cast<uint32_t>(number));
  const uint64_t global = group * grid_.block_size() + number;
  const std::vector<uint16_t> where =
      debug_launch_.control().read_where(group * grid_.block_size(), grid_.block_size());
  if (number < where.size() && where[number] == probe::kIdle) {
    fail("That thread has finished. To catch it in the next launch, set a condition on its iteration.");
  }
  const bool block_has_ended = std::count(where.begin(), where.end(), probe::kIdle) > 0;
  const bool past_the_range =
      debug_launch_.iterations().extent().size() == 1 && global >= debug_launch_.iterations().extent()[0];
  if (number < where.size() && where[number] == probe::kNotStarted && (block_has_ended || past_the_range)) {
    fail("That thread has no iteration to run");
  }
  return seek({.thread = global, .pass = focus_on(open_, member_).pass});
}

std::string ProbeStop::how_to_catch(uint64_t iteration) const {
  const IterationSpace& iterations = debug_launch_.iterations();
  std::vector<std::string> names = frames_[kernel_depth_ - 1].parameters;
  if (iterations.is_threads()) return "break with a condition on its thread and block";
  std::erase(names, "self");
  for (const probes::Function& function : debug_launch_.tables().functions) {
    if (!function.indices) continue;
    if (function.indices->empty()) return "break with a condition on a variable that holds its index";
    names = *function.indices;
  }
  if (open_.stop.loop.threads != 0) names = {debug_launch_.tables().names.at(open_.stop.loop.index)};
  if (iterations.is_team() && !names.empty())
    names = {names[0] + ".league_rank()", names[0] + ".team_rank()"};
  const std::vector<int64_t> index = iterations.index_of(iteration);
  std::vector<std::string> terms;
  for (size_t axis = 0; axis < std::min(index.size(), names.size()); ++axis) {
    terms.push_back(fmt::format("{} == {}", names[axis], index[axis]));
  }
  // The index is a variable of the kernel's own frame, not of a helper's.
  const Frame& root = frames_[kernel_depth_ - 1];
  const std::string file = root.file == frame().file ? "" : base_name(root.file) + ":";
  return fmt::format("break {}{} if {}", file, root.line, fmt::join(terms, " and "));
}

// A grid's axes that are left out are 0, and so are those that it does not have.
std::vector<int64_t> ProbeStop::whole_index(std::vector<int64_t> index) const {
  if (!debug_launch_.iterations().is_grid()) return index;
  const size_t rank = debug_launch_.iterations().extent().size();
  while (index.size() > rank && index.size() <= 3 && index.back() == 0) index.pop_back();
  if (index.size() < rank) index.resize(rank);
  return index;
}

bool ProbeStop::focus_iteration(const std::vector<int64_t>& index) {
  const uint64_t number = debug_launch_.iterations().number_of(whole_index(index));
  for (uint32_t other = 0; other < open_.members.size(); ++other) {
    if (open_.parked(other) && open_.members[other].iteration == number && open_.same_place(other, member_)) {
      leave_past();
      switch_member(other);
      return false;
    }
  }
  const IterationSpace& iterations = debug_launch_.iterations();
  const std::string title = (iterations.is_grid() ? "Program " : "Iteration ") + iterations.name(number);
  if (debug_launch_.control().has_finished(number).value_or(false)) {
    fail("{} has finished. To catch it in the next launch, or after `restart`: {}", title,
         how_to_catch(number));
  }
  if (debug_launch_.tables().is_checked && number < member().iteration) {
    fail(
        "{} has most likely finished; a checked launch keeps no list. To catch it in the next "
        "launch, or after `restart`: {}",
        title, how_to_catch(number));
  }
  return seek({.iteration = number, .pass = focus_on(open_, member_).pass});
}

bool ProbeStop::seek(Focus focus) {
  go({.focus = focus, .step = Step::kSeek, .targets = {member().site}, .ends_in_caller = true});
  return true;
}

// --- Going on ---

void ProbeStop::resume(Motion motion, int line) {
  leave_past();
  if (motion == Motion::kDetach) {
    debug_launch_.disarm();
    debug_launch_.link().go_on();
    return;
  }
  NextStop next_stop{.focus = focus_on(open_, member_)};
  const size_t frame = motion == Motion::kStep ? 0 : selected_;
  // The selected function has no statement left if it is the one that is returning.
  const bool is_over = frame == 0 && member().leaving && !hidden_;
  const int depth = static_cast<int>(kernel_depth_) - 1 - static_cast<int>(frame) - (is_over ? 1 : 0);
  if (motion == Motion::kSkip) next_stop.skipping = open_.members[arrival_.member].iteration;
  if (motion == Motion::kContinue || motion == Motion::kSkip) return go(next_stop);
  if (depth < 0) return go({.focus = next_stop.focus, .ends_in_caller = true});

  next_stop.depth = motion == Motion::kStep ? NextStop::kAnyDepth : static_cast<uint16_t>(depth);
  next_stop.step = motion == Motion::kReturn || motion == Motion::kFinish ? Step::kReturn : Step::kNext;
  next_stop.hides_return = motion == Motion::kFinish;
  if (motion == Motion::kUntil && !is_over) {
    next_stop.step = Step::kUntil;
    const std::vector<probes::Site>& sites = debug_launch_.tables().sites;
    for (size_t site = 0; site < sites.size(); ++site) {
      if (sites[site].line >= (line > 0 ? line : frames_[frame].line + 1)) next_stop.targets.push_back(site);
    }
  }
  go(std::move(next_stop));
}

void ProbeStop::go(NextStop next_stop) {
  leave_past();
  debug_launch_.steer(std::move(next_stop));
  debug_launch_.link().go_on();
}

}  // namespace pkdb
