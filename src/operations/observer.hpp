// Sees each of PyTorch's operations, on every thread, through the callbacks that its profiler uses.
//
// A dispatch mode would see them too, but PyTorch computes otherwise under one: it leaves fast paths, takes
// other formulas for derivatives, and does not compile. A callback can change nothing. Only the outermost
// operation is checked, which is the one that the program has called; what that does inside is its own
// affair.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>

#include "operations/call.hpp"
#include "operations/checker.hpp"

namespace pkdb::operations {

// Where each node of the backward pass was made, until half a million more have been.
class ForwardSites {
 public:
  void note(uint64_t thread, uint64_t node, Site site) {
    entries_[place(thread, node)] = {thread, node, site};
  }
  Site find(uint64_t thread, uint64_t node) const {
    const auto found = entries_.find(place(thread, node));
    const bool is_there =
        found != entries_.end() && found->second.thread == thread && found->second.node == node;
    return is_there ? found->second.site : 0;
  }

 private:
  struct Entry {
    uint64_t thread = 0;
    uint64_t node = 0;
    Site site = 0;
  };
  static uint64_t place(uint64_t thread, uint64_t node) { return (thread * 40503 + node) % (1 << 19); }

  std::unordered_map<uint64_t, Entry> entries_;
};

class CallbackObserver final : public Observer {
 public:
  explicit CallbackObserver(Host& host) : host_(host) {
    // The lock and the GPU are the parent's, so a fork has no observer until it starts its own.
    if (only_ == nullptr) pthread_atfork(nullptr, nullptr, [] { is_forked_ = true; });
    only_ = this;
    is_forked_ = false;
  }

  void watch(bool nan, bool infinity) override {
    // To stop needs no lock, which a thread may hold while it waits for a GPU that hangs.
    if (nan || infinity) locked([&] { checker_.watch({nan, infinity}, callback_ == 0); });
    if (is_forked_ || (nan || infinity) == (callback_ != 0)) return;
    if (callback_ != 0) return at::removeCallback(std::exchange(callback_, 0));
    callback_ =
        at::addGlobalCallback(at::RecordFunctionCallback(start, end)
                                  .needsInputs(true)
                                  .needsOutputs(true)
                                  .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
  }

  void settle(bool is_end) override {
    locked([&] { checker_.settle(is_end); });
  }

  void hand_over(uint64_t begin, uint64_t end) override {
    if (thread_.graphs.empty() && !thread_.is_resting) locked([&] { checker_.hand_over(begin, end); });
  }

  void set_resting(bool is_resting) override { thread_.is_resting = is_resting; }

  void set_capturing(bool is_capturing) override {
    locked([&] {
      checker_.settle(false);
      checker_.is_capturing = is_capturing;
    });
  }

  void begin_graph(const uintptr_t* inputs, size_t count) override {
    Call& call = thread_.graphs.emplace_back(graph_);
    for (size_t i = 0; i < count; ++i) call.read(*reinterpret_cast<c10::TensorImpl*>(inputs[i]));
    ++thread_.depth;
  }

  void end_graph(const uintptr_t* results, size_t count, bool are_used) override {
    Call call = std::move(thread_.graphs.back());
    thread_.graphs.pop_back();
    --thread_.depth;
    if (!is_attending()) return;
    for (size_t i = 0; i < count; ++i) {
      const auto& tensor = *reinterpret_cast<c10::TensorImpl*>(results[i]);
      if (!call.is_view(tensor)) call.add_result(tensor, -1, false, !are_used);
    }
    check(call, at::sequence_number::peek());
  }

  bool take_finding(Finding& finding) override {
    bool is_found = false;
    locked([&] { is_found = checker_.take_finding(finding); }, true);
    return is_found;
  }

  uint64_t take_count() override {
    uint64_t count = 0;
    locked([&] { count = std::exchange(checker_.count, 0); }, true);
    return count;
  }

  const char* take_gap() override {
    const char* gap = nullptr;
    locked([&] { gap = gaps_taken_ < gaps_.size() ? gaps_[gaps_taken_++].c_str() : nullptr; }, true);
    return gap;
  }

 private:
  struct Thread {
    int depth;  // how many operations it is inside
    bool is_resting;
    std::vector<Step> nodes;
    std::vector<Call> graphs;
  };

  struct InOperation : at::ObserverContext {
    explicit InOperation(const Operator& what) : call(what) {}
    Call call;
    uint64_t first_node = at::sequence_number::peek();
    int exceptions = std::uncaught_exceptions();
  };
  struct InNode : at::ObserverContext {};

  static std::unique_ptr<at::ObserverContext> start(const at::RecordFunction& record) {
    if (!only_->is_attending()) return nullptr;
    try {
      return record.scope() == at::RecordScope::FUNCTION ? only_->begin_operation(record)
                                                         : only_->begin_node(record);
    } catch (const std::exception& error) {
      only_->locked([&] { only_->give_up(error); });
      return nullptr;
    }
  }

  static void end(const at::RecordFunction& record, at::ObserverContext* context) {
    if (context == nullptr) return;
    if (record.scope() != at::RecordScope::FUNCTION) return thread_.nodes.pop_back();
    --thread_.depth;
    auto& running = static_cast<InOperation&>(*context);
    const Operator& what = *running.call.event.what;
    if (what.role == Role::kAllocates || std::uncaught_exceptions() > running.exceptions) return;
    try {
      // TorchScript's stack has more than this operation's values.
      const c10::ArrayRef<c10::IValue> stack = record.outputs();
      running.call.take_results(stack.slice(stack.size() - std::min(stack.size(), what.results)),
                                !thread_.nodes.empty());
      only_->check(running.call, running.first_node);
    } catch (const std::exception& error) {
      only_->locked([&] { only_->give_up(error); });
    }
  }

  // An operation's own threads make operations too.
  bool is_attending() const {
    return thread_.depth == 0 && !thread_.is_resting && !is_forked_ && !has_failed_ &&
           !at::in_parallel_region();
  }

  std::unique_ptr<at::ObserverContext> begin_operation(const at::RecordFunction& record) {
    const Operator* const what = operator_of(record);
    if (what == nullptr) {  // It is the `apply` of a Function, if it makes a node.
      if (record.seqNr() >= 0) {
        const Site site = host_.place(!thread_.nodes.empty()).site;
        locked([&] { forward_sites_.note(at::RecordFunction::currentThreadId(), record.seqNr(), site); });
      }
      return nullptr;
    }
    const c10::ArrayRef<const c10::IValue> stack = record.inputs();
    auto running = std::make_unique<InOperation>(*what);
    const size_t count = std::min(stack.size(), what->is_read.size());
    if (!running->call.take_arguments(stack.slice(stack.size() - count))) return nullptr;
    ++thread_.depth;
    return running;
  }

  std::unique_ptr<at::ObserverContext> begin_node(const at::RecordFunction& record) {
    Step node;
    locked([&] {
      node.node = node_names_.insert(record.name()).first->c_str();
      node.forward_site = forward_sites_.find(record.forwardThreadId(), record.seqNr());
    });
    thread_.nodes.push_back(node);
    return std::make_unique<InNode>();
  }

  const Operator* operator_of(const at::RecordFunction& record) {
    thread_local std::unordered_map<std::string, const Operator*> known;
    thread_local std::string key;
    key.assign(record.name()).append(".").append(record.overload_name());
    if (const auto found = known.find(key); found != known.end()) return found->second;
    const std::optional<c10::FunctionSchema> schema = record.operator_schema();
    const Operator* what = nullptr;
    if (schema)
      locked([&] { what = &operators_.try_emplace(key, describe_operator(*schema)).first->second; });
    return what == nullptr ? nullptr : known[key] = what;
  }

  void check(Call& call, uint64_t first_node) {
    Event& event = call.event;
    const Role role = event.what->role;
    if (call.has_untestable) {
      locked([&] { note_gap("whatever PyTorch computes in sparse or nested tensors, or on other devices"); });
    }
    if (event.results.empty() && role != Role::kSends && !event.makes_integers) return;
    const bool in_backward = !thread_.nodes.empty();
    const Host::Place place = host_.place(in_backward);
    // A thread with no Python is a library's, such as Gloo's. Printing picks out the finite values, but is no
    // mask.
    if ((place.site == 0 && !in_backward) || (place.is_printing && role != Role::kReads)) return;
    if (in_backward) event.step = thread_.nodes.back();
    event.step.operation = event.what->name.c_str();
    event.step.site = place.site;
    const uint64_t last_node = at::sequence_number::peek();
    locked([&] {
      for (uint64_t node = first_node; node < last_node; ++node)
        forward_sites_.note(at::RecordFunction::currentThreadId(), node, place.site);
      if (checker_.is_capturing && std::ranges::any_of(call.tested, &c10::TensorImpl::is_cuda)) {
        note_gap("whatever PyTorch's operations compute in a CUDA graph");
      } else {
        checker_.add(std::move(event), call.tested);
      }
    });
    if (has_news_) host_.alert(!in_backward);
  }

  // Whoever holds the lock may need the GIL, to count a reference to a storage. So none waits for it with the
  // GIL.
  template <class Work>
  void locked(Work work, bool even_after_failure = false) {
    if (is_forked_ || (has_failed_ && !even_after_failure)) return;
    void* released = nullptr;
    if (!mutex_.try_lock()) {
      released = host_.release_gil();
      mutex_.lock();
    }
    ++thread_.depth;
    try {
      work();
    } catch (const std::exception& error) {
      give_up(error);
    }
    --thread_.depth;
    has_news_ = checker_.has_findings() || gaps_taken_ < gaps_.size();
    mutex_.unlock();
    if (released != nullptr) host_.restore_gil(released);
  }

  void give_up(const std::exception& error) {
    const std::string why = error.what();
    has_failed_ = true;
    note_gap("whatever PyTorch computed after a test failed (" + why.substr(0, why.find('\n')) + ")");
  }

  void note_gap(std::string gap) {
    if (std::ranges::find(gaps_, gap) == gaps_.end()) gaps_.push_back(std::move(gap));
  }

  static inline CallbackObserver* only_ = nullptr;  // PyTorch's callbacks carry no state.
  static inline at::CallbackHandle callback_ = 0;
  static inline bool is_forked_ = false;
  static inline thread_local Thread thread_{};

  Host& host_;
  const Operator graph_{.name = "compiled code"};
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> has_news_ = false;

  std::mutex mutex_;  // for the rest
  Checker checker_;
  ForwardSites forward_sites_;
  std::unordered_map<std::string, Operator> operators_;
  std::set<std::string> node_names_;
  std::deque<std::string> gaps_;
  size_t gaps_taken_ = 0;
};

}  // namespace pkdb::operations

// It is never destroyed: its tensors must not be freed after CUDA has shut down.
extern "C" __attribute__((visibility("default"))) pkdb::operations::Observer* pkdb_start_observer(
    pkdb::operations::Host* host) {
  return new pkdb::operations::CallbackObserver(*host);
}
