// The worker process that knows Python: it evaluates expressions and reads source files.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "engine/target_link.hpp"
#include "protocol/evaluator.hpp"
#include "support/error.hpp"

namespace pkdb {

using evaluator::SourceFunction;

// What expressions at one stop can see: the host's frames, and the program's memory.
struct EvaluationContext {
  TargetLink* target;
  evaluator::Context message;
};

struct SourceFile : evaluator::Listing {
  // Without indentation; empty if there is no such line.
  std::string statement(int line) const;
  // The innermost one round the line, or null.
  const SourceFunction* function_at(int line) const;
};

// The evaluator has found a place's file, but not the place.
class NotInFile : public Error {
 public:
  NotInFile(const std::string& text, evaluator::Lack lacks) : Error(text), lacks_(lacks) {}
  evaluator::Lack lacks() const { return lacks_; }

 private:
  evaluator::Lack lacks_;
};

class Evaluator {
 public:
  explicit Evaluator(Installation installation) : installation_(std::move(installation)) {}

  // Starts the worker ahead of need, without waiting for it.
  void warm_up();
  // Throws Error with the worker's message. Ctrl-C interrupts the request; a second one replaces the worker.
  template <class Request>
  typename Request::Reply ask(const Request& request,
                              const std::shared_ptr<const EvaluationContext>& context = nullptr) {
    return exchange(request, context).template get<typename Request::Reply>();
  }

  struct Written {
    uint64_t address;
  };
  // Where expressions have written into the target's memory since the last call.
  std::vector<Written> take_writes(const TargetLink& target) { return std::exchange(writes_[&target], {}); }

  // Has the worker give back what it took of a GPU's memory, before the program needs that.
  void release_gpu();

  // The file as it was when first asked for, which is the nearest to what was compiled. Empty if unreadable.
  const SourceFile& source(const std::string& file);
  // After a reload a file has several texts: host code keeps the one that it was started with.
  const SourceFile& source(const std::string& file, const std::string& function);
  // The functions of these `names` now run `text`; `running` is what the file's host code runs.
  void note_reload(const std::string& file, const std::string& running, const std::string& text,
                   const std::vector<std::string>& names);
  // Of each file that has been reloaded.
  std::map<std::string, std::string> running_texts() const;
  void forget_sources();

  // Told how far a slow expression has come; none: it has ended.
  std::function<void(const std::optional<std::string>&)> on_progress;

 private:
  struct Reloaded {
    std::string running_text;
    SourceFile running;
    std::map<std::string, std::shared_ptr<const SourceFile>> by_function;
  };

  Json exchange(const Json& request, const std::shared_ptr<const EvaluationContext>& context);
  Json converse(const Json& request, TargetLink* target, bool interrupted);
  [[noreturn]] void discard_worker(const std::string& why);

  Installation installation_;
  Process worker_;
  Link link_;
  bool holds_gpu_ = false;
  std::map<const TargetLink*, std::vector<Written>> writes_;
  std::weak_ptr<const EvaluationContext> context_;
  std::map<std::string, SourceFile> sources_;
  std::map<std::string, Reloaded> reloaded_;
};

}  // namespace pkdb
