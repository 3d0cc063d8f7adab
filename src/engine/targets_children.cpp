// The coming and going of child processes among the targets. targets.hpp has the policy.
#include <algorithm>

#include "engine/interrupts.hpp"
#include "engine/targets.hpp"
#include "support/agent_signals.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

constexpr const char* kRunsAfterTheEnd = "whatever a child process runs after the program's end";

}  // namespace

std::vector<Target*> Targets::children() const {
  std::vector<Target*> found;
  for (const auto& target : all_) {
    if (target->is_child()) found.push_back(target.get());
  }
  return found;
}

void Targets::open_doors() {
  if (!reception_) return;
  for (const auto& target : all_) {
    target->link().request(supervisor::AdmitChildren{reception_->contact(), target->rank()});
    // What has taken the program's place may wait for them.
    target->on_losing_agent = [this, family = target->rank()] { let_children_go(family); };
  }
}

void Targets::admit_children() {
  if (!reception_) return;
  for (JoinedChild& child : reception_->take_children()) {
    Target& parent = rank(child.family);
    if (is_detached_ || parent.state() == Target::State::kEnded || (is_quitting_ && !quit_early_)) {
      if (shared_.settings.checks.kinds != 0 && !is_detached_ && !quit_early_)
        shared_.coverage.note_unseen(kRunsAfterTheEnd);
      continue;
    }
    Program program = parent.program();
    program.observed = false;
    program.guest.reset();
    child.number = ++last_number_;
    try {
      all_.push_back(std::make_unique<Target>(shared_, std::move(program), std::move(child)));
    } catch (const Error&) {
      shared_.coverage.note_unseen("whatever runs in a child process that pkdb has not reached");
      continue;
    }
    console_.drops_repeats = true;
    set_free_.insert(all_.back().get());
    if (is_quitting_) all_.back()->quit(0);
  }
}

void Targets::let_children_go(uint64_t family) {
  for (Target* const child : children()) {
    if (child->link().family() == family && child->shutdown() == nullptr) child->let_go();
  }
}

void Targets::drop_ended_children() {
  for (Target* const child : children()) {
    Target& parent = rank(child->link().family());
    if (parent.state() == Target::State::kEnded) let_children_go(parent.rank());
    if (child->state() != Target::State::kEnded) continue;
    if (child == current_) {
      if (!is_quitting_ && !child->program().batch)
        console_.line(fmt::format("Process {} has ended. Current {}: {}", child->rank(), noun_for(parent),
                                  parent.rank()));
      current_ = &parent;
    }
    // Its memory has gone with it.
    std::erase_if(shared_.breakpoints.all(), [&](const auto& entry) {
      return entry.second.watched && entry.second.ranks == std::vector{child->rank()};
    });
    for (auto* const set : {&awaited_, &last_awaited_, &left_running_, &set_free_, &last_set_free_})
      set->erase(child);
    std::erase_if(all_, [&](const auto& each) { return each.get() == child; });
  }
}

bool Targets::has_child_with_news() const {
  return std::ranges::any_of(children(), [this](Target* each) {
    return each->is_stopped() && each->news() && !awaited_.contains(each);
  });
}

// A parent that unwinds kills its workers, and one that runs on would take their end for the end of their
// work. So they go first, while it waits for an answer.
void Targets::quit_children() {
  constexpr auto kLongestHold = std::chrono::seconds(10);
  if (!quit_early_) {
    const auto runs_kernels = [](const Target* each) { return each->has_launched(); };
    if (shared_.settings.checks.kinds != 0 && std::ranges::any_of(children(), runs_kernels))
      shared_.coverage.note_unseen(kRunsAfterTheEnd);
    for (Target* const child : children()) child->let_go();
    return drop_ended_children();
  }
  for (Target* const child : children()) {
    Target& parent = rank(child->link().family());
    if (parent.is_under_way()) parent.link().program().signal(agent_signals::take_orders());
  }
  for (Target* const child : children()) child->quit(0);
  for (const Deadline deadline = after(kLongestHold); !passed(deadline);) {
    for (Target* const child : children()) advance(*child);
    drop_ended_children();
    if (children().empty() || wait_readable({interrupts::fd()}, Clock::now())) return;
    sleep_on(children(), {interrupts::fd()}, deadline);
  }
}

}  // namespace pkdb
