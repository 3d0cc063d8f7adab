// Has each operation's results tested, and enters the operations in the ledgers in the order in which they
// ran.
//
// The CPU's answers are there at once. A GPU's are fetched when the program waits for it anyway, when a
// tensor of the host's fails its test, or when the sheet of answers is full. Until then the operations queue
// up.
#pragma once

#include "operations/ledger.hpp"

namespace pkdb::operations {

// One thread at a time.
class Checker {
 public:
  // After a time unwatched, nothing that was known can be relied on.
  void watch(Kinds kinds, bool was_unwatched) {
    if (was_unwatched) queue_.clear();
    for (const Kind kind : {kNan, kInfinity}) {
      if (was_unwatched || !kinds[kind]) ledgers_[kind].forget();
    }
    kinds_ = kinds;
  }

  // `tested` has a tensor for each result.
  void add(Event event, const std::vector<const c10::TensorImpl*>& tested) {
    bool is_urgent = false;
    size_t fetched = 0;
    for (size_t i = 0; i < tested.size(); ++i) {
      if (tester_.is_full()) {  // One operation may have more results than the sheet has room for.
        fetch();
        for (; fetched < i; ++fetched) read_answer(event.results[fetched]);
      }
      Result& result = event.results[i];
      result.slot = tester_.start(*tested[i]);
      if (result.slot.device != 0) {
        is_urgent = is_urgent || event.what->role == Role::kReads;
        continue;
      }
      result.holds = tester_.answer(result.slot);
      is_urgent =
          is_urgent || (kinds_[kNan] && result.holds[kNan]) || (kinds_[kInfinity] && result.holds[kInfinity]);
    }
    count += event.what->role == Role::kReads ? 0 : 1;
    queue_.push_back(std::move(event));
    const bool is_due =
        is_urgent || !tester_.is_waiting() || tester_.is_full() || queue_.size() > 2 * Tester::kSlots;
    if (is_due && !is_capturing) enter_queue(true, false);
  }

  void settle(bool is_end) {
    if (!is_capturing) enter_queue(false, is_end);
  }

  void hand_over(uint64_t begin, uint64_t end) {
    if (!queue_.empty()) settle(false);
    for (Ledger& ledger : ledgers_) ledger.hand_over(begin, end);
  }

  bool has_findings() const {
    return !ledgers_[kNan].findings.empty() || !ledgers_[kInfinity].findings.empty();
  }

  // An infinity first, since it is often what a NaN is made of.
  bool take_finding(Finding& finding) {
    for (const Kind kind : {kInfinity, kNan}) {
      if (ledgers_[kind].findings.empty()) continue;
      finding = ledgers_[kind].findings.front();
      ledgers_[kind].findings.pop_front();
      return true;
    }
    return false;
  }

  uint64_t count = 0;
  bool is_capturing = false;  // Any wait for the GPU would spoil that.

 private:
  void read_answer(Result& result) const {
    if (result.slot.device != 0) result.holds = tester_.answer(std::exchange(result.slot, {}));
  }

  void fetch() {
    if (!tester_.is_waiting()) return;
    tester_.fetch();
    for (Event& event : queue_) {
      for (Result& result : event.results) read_answer(result);
    }
  }

  void enter_queue(bool last_has_just_run, bool is_end) {
    fetch();
    const std::vector<Event> queue = std::exchange(queue_, {});
    for (const Kind kind : {kNan, kInfinity}) {
      if (!kinds_[kind]) continue;
      for (const Event& event : queue)
        ledgers_[kind].enter(event, last_has_just_run && &event == &queue.back() ? &tester_ : nullptr);
      ledgers_[kind].sweep(is_end);
    }
  }

  Kinds kinds_{};
  Tester tester_;
  std::vector<Event> queue_;
  std::array<Ledger, 2> ledgers_{Ledger(kNan), Ledger(kInfinity)};
};

}  // namespace pkdb::operations
