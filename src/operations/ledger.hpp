// Decides which NaNs and infinities are findings, and who made them.
//
// Correct programs make NaNs and then mask them, so none is a finding when it is made. Each tensor that holds
// one is followed. An operation that reads it either passes it on, or has masked it if its results hold none.
// The first producer is blamed once it is certain that no mask will come: the host reads the value, it is
// written to a parameter or given to a kernel, or its tensor is dropped or outlives the program with no
// operation having passed it on or masked it.
//
// A value that the program names, or that is only moved about, is *given*: it may stand for missing data, or
// be the contents of `empty`. Arithmetic on a given NaN makes a computed one. A given infinity stays given.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include "operations/tester.hpp"

namespace pkdb::operations {

class Ledger {
 public:
  explicit Ledger(Kind kind) : kind_(kind) {}

  // `tester` is null unless the event's inputs are still as it left them.
  void enter(const Event& event, Tester* tester) {
    const auto holds = [&](const Result& result) { return result.holds[kind_]; };
    const bool any_holds = std::ranges::any_of(event.results, holds);
    if (values_.empty() && !any_holds) return;
    // Integers cannot be followed. One made of an infinity is commonly masked later, as in T5's buckets.
    if (event.makes_integers && kind_ == kNan) return;
    if (event.what->role == Role::kReads) {
      if (any_holds)
        for_each_in(event.results[0].span, [&](Value& each) { judge(each, Fate::kRead, event.step.site); });
      return;
    }
    std::vector<Value> made;
    for (const Result& result : event.results) {
      if (holds(result)) made.push_back(value_of(event, result, tester));
    }
    for (const Span& input : event.inputs) {
      const auto is_fed = [&](const Result& result) { return holds(result) && feeds(input, result); };
      const bool is_passed_on = std::ranges::any_of(event.results, is_fed);
      for_each_in(input,
                  [&](Value& each) { is_passed_on ? pass_on(each, event.step) : mask(each, event.step); });
    }
    for (const Result& result : event.results) overwrite(result, event.step);
    for (Value& value : made) {
      if (value.is_parameter && kind_ == kNan) judge(value, Fate::kParameter, event.step.site);
      values_[value.span.owner()].push_back(std::move(value));
    }
    if (event.what->role == Role::kUnscales && any_holds) forgive_gradients();
  }

  // Only once every operation so far has been entered, since any of them may have been the mask.
  void sweep(bool is_end) {
    for (auto entry = values_.begin(); entry != values_.end();) {
      const bool is_gone = entry->second.empty() || entry->second[0].span.storage.expired();
      for (Value& each : entry->second) {
        if ((is_gone || is_end) && each.use == Use::kNone)
          judge(each, is_gone ? Fate::kDropped : Fate::kLeft, 0);
      }
      entry = is_gone ? values_.erase(entry) : std::next(entry);
    }
  }

  // The kernel's own check takes over an infinity, which may well be meant.
  void hand_over(uint64_t begin, uint64_t end) {
    for (auto& [owner, values] : values_) {
      for (Value& each : values) {
        const c10::Storage storage(each.span.storage.lock());
        const auto start = reinterpret_cast<uint64_t>(storage ? storage.data() : nullptr);
        if (start == 0 || start + each.span.begin >= end || start + each.span.end <= begin) continue;
        const bool is_whole = begin <= start + each.span.begin && start + each.span.end <= end;
        if (kind_ == kNan && is_whole && each.use != Use::kMasked) judge(each, Fate::kKernel, 0);
        if (each.use == Use::kNone) each.use = Use::kPassedOn;
      }
    }
  }

  void forget() { values_.clear(); }

  std::deque<Finding> findings;

 private:
  enum class Use { kNone, kPassedOn, kMasked };

  struct Origin {
    Finding finding;
    uint64_t serial = 0;
    bool is_given = false;
    bool is_told = false;
    bool is_forgiven = false;  // GradScaler has seen it, and skips the step.
  };

  struct Value {
    Span span;
    std::shared_ptr<Origin> origin;
    Use use = Use::kNone;
    bool is_parameter = false;
    Site overwritten_at = 0;
  };

  static constexpr size_t kMostFindings = 256;  // that wait to be taken

  static bool feeds(const Span& input, const Result& result) {
    return input.position < 0 || result.span.position < 0 || input.position == result.span.position;
  }

  template <class Visit>
  void for_each_in(const Span& span, Visit visit) {
    const auto found = values_.find(span.owner());
    if (found == values_.end()) return;
    for (Value& each : found->second) {
      if (each.span.overlaps(span)) visit(each);
    }
  }

  // The tester, if it can say what this input held before the operation.
  std::optional<bool> held(const Event& event, const Span& input, Tester* tester) const {
    const auto writes = [&](const Result& result) { return result.span.overlaps(input); };
    if (tester == nullptr || std::ranges::any_of(event.results, writes)) return std::nullopt;
    const std::optional<Kinds> kinds = tester->test_now(input);
    return kinds ? std::optional((*kinds)[kind_]) : std::nullopt;
  }

  Value value_of(const Event& event, const Result& result, Tester* tester) {
    const auto rank = [](const Value& each) {
      const Origin& origin = *each.origin;
      return std::tuple(origin.is_given, each.use == Use::kMasked, origin.is_forgiven, origin.is_told,
                        origin.serial);
    };
    const Value* parent = nullptr;
    bool was_in_input = false;
    bool is_certain = false;
    for (const Span& input : event.inputs) {
      const std::optional<bool> holds =
          feeds(input, result) ? held(event, input, tester) : std::optional(false);
      if (holds == false) continue;
      was_in_input = was_in_input || holds == true;
      for_each_in(input, [&](const Value& each) {
        if (parent != nullptr && rank(*parent) <= rank(each)) return;
        parent = &each;
        is_certain = holds.has_value();
      });
    }
    Value value{result.span, nullptr, result.is_auxiliary ? Use::kPassedOn : Use::kNone, result.is_parameter};
    const bool is_inherited = parent != nullptr || was_in_input;
    const bool is_given =
        event.names[kind_] || only_moves(event, result) || (kind_ == kInfinity && is_inherited);
    if (parent != nullptr && (!parent->origin->is_given || is_given)) {
      value.origin = parent->origin;
      if (!is_certain && parent->overwritten_at != 0)
        value.origin->finding.overwritten_at = parent->overwritten_at;
      return value;
    }
    value.origin = std::make_shared<Origin>(Origin{.serial = ++origins_, .is_given = is_given});
    Finding& finding = value.origin->finding;
    finding.producer = event.step;
    finding.is_nan = kind_ == kNan;
    finding.on_gpu = result.span.on_gpu;
    finding.was_in_input = is_inherited;
    if (parent != nullptr) finding.source = parent->origin->finding.producer;
    return value;
  }

  bool only_moves(const Event& event, const Result& result) const {
    if (event.what->role != Role::kCopies) return event.what->role == Role::kMoves;
    return kind_ == kNan || event.inputs.empty() || event.inputs[0].dtype == result.span.dtype;
  }

  static void pass_on(Value& value, const Step& step) {
    Finding& finding = value.origin->finding;
    if (value.use == Use::kNone) value.use = Use::kPassedOn;
    if (finding.masked_at != 0 && *finding.revived_by == '\0') finding.revived_by = step.node;
  }

  static void mask(Value& value, const Step& step) {
    value.use = Use::kMasked;
    if (*step.node == '\0') value.origin->finding.masked_at = step.site;
  }

  void overwrite(const Result& result, const Step& step) {
    const auto found = values_.find(result.span.owner());
    if (found == values_.end()) return;
    std::erase_if(found->second, [&](const Value& each) { return result.span.covers(each.span); });
    if (result.holds[kind_]) return;
    for_each_in(result.span, [&](Value& each) {
      mask(each, step);
      each.overwritten_at = step.site;
    });
  }

  void forgive_gradients() {
    for (auto& [owner, values] : values_) {
      for (Value& each : values) {
        if (*each.origin->finding.producer.node != '\0') each.origin->is_forgiven = true;
      }
    }
  }

  void judge(Value& value, Fate fate, Site site) {
    Origin& origin = *value.origin;
    if (origin.is_given || origin.is_told || (origin.is_forgiven && fate != Fate::kParameter)) return;
    origin.is_told = true;
    if (findings.size() == kMostFindings) return;
    findings.push_back(origin.finding);
    findings.back().fate = fate;
    findings.back().fate_site = site;
  }

  Kind kind_;
  std::unordered_map<const void*, std::vector<Value>> values_;  // by storage
  uint64_t origins_ = 0;
};

}  // namespace pkdb::operations
