#include "engine/evaluator.hpp"

#include <fcntl.h>

#include <csignal>

#include "engine/interrupts.hpp"
#include "protocol/agent.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

constexpr auto kSignalInterval = std::chrono::milliseconds(100);

Json pass_to_program(const Json& request, TargetLink* target) {
  try {
    if (target == nullptr) fail("the program is out of reach here");
    return match(request.get<std::variant<Read, Write, copies::Open, copies::Tell, copies::Share>>(),
                 [&](const auto& each) { return as_reply(target->request(each)); });
  } catch (const Error& error) {
    return as_failure(error.what());
  }
}

}  // namespace

std::string SourceFile::statement(int line) const {
  return line >= 1 && static_cast<size_t>(line) <= lines.size() ? std::string(trim(lines[line - 1])) : "";
}

const SourceFunction* SourceFile::function_at(int line) const {
  const SourceFunction* innermost = nullptr;
  for (const SourceFunction& function : functions) {
    const bool holds = function.first <= line && line <= function.last;
    if (holds && (innermost == nullptr || function.first >= innermost->first)) innermost = &function;
  }
  return innermost;
}

void Evaluator::warm_up() {
  if (link_.open()) return;
  auto [ours, theirs] = socket_pair();
  const Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  std::vector<std::string> command = installation_.python_command("pkdb.evaluate.worker");
  command.push_back(std::to_string(theirs.get()));
  worker_ = Process(Spawn{.arguments = std::move(command),
                          .environment = {"OPENBLAS_NUM_THREADS=1"},
                          .inherit = {theirs.get()},
                          .input = nothing.get(),
                          .own_session = true,
                          .dies_with_us = true});
  link_ = Link(std::move(ours));
  context_.reset();
}

Json Evaluator::exchange(const Json& request, const std::shared_ptr<const EvaluationContext>& context) {
  if (link_.open() && worker_.wait(Clock::now())) link_.close();
  warm_up();
  const uint64_t presses = interrupts::taken();
  if (context && context_.lock() != context) {
    converse(context->message, context->target, false);
    context_ = context;
  }
  return converse(request, context ? context->target : nullptr, interrupts::taken() != presses);
}

Json Evaluator::converse(const Json& request, TargetLink* target, bool interrupted) {
  link_.send(request);
  for (;;) {
    if (std::optional<Json> message = link_.poll()) {
      if (agent::Progress::matches(*message)) {
        if (on_progress) on_progress(message->get<agent::Progress>().text);
      } else if (!evaluator::Envelope::matches(*message)) {
        if (Write::matches(*message)) writes_[target].push_back({message->value("address", uint64_t{0})});
        link_.send(pass_to_program(*message, target));
      } else {
        const auto envelope = message->get<evaluator::Envelope>();
        holds_gpu_ = envelope.holds_gpu.value_or(false);
        if (envelope.error && envelope.lacks) throw NotInFile(*envelope.error, *envelope.lacks);
        if (envelope.error) throw Error(*envelope.error);
        return std::move(*message);
      }
    } else if (!link_.open()) {
      const ExitStatus status = worker_.wait(after(std::chrono::seconds(1))).value_or(ExitStatus{});
      discard_worker(status.signal != 0 ? "The expression was killed by " + signal_name(status.signal)
                                        : "The expression ended its process");
    } else {
      // Again until the reply, since the worker forgets a signal that comes before it has read the request.
      if (interrupted) worker_.signal(SIGINT);
      wait_readable({link_.fd(), interrupts::fd()}, interrupted ? after(kSignalInterval) : Deadline());
    }
    if (interrupts::take() != interrupts::Source::kNone) {
      if (interrupted) discard_worker("The expression was stopped by force");
      interrupted = true;
    }
  }
}

void Evaluator::release_gpu() {
  if (std::exchange(holds_gpu_, false)) ask(evaluator::Release{});
}

void Evaluator::discard_worker(const std::string& why) {
  link_.close();
  worker_.end();
  fail("{}; the program is unharmed", why);
}

const SourceFile& Evaluator::source(const std::string& file) {
  if (const auto known = sources_.find(file); known != sources_.end()) return known->second;
  try {
    return sources_[file] = SourceFile{ask(evaluator::Source{file})};
  } catch (const Error&) {
    static const SourceFile kUnreadable;
    return kUnreadable;
  }
}

const SourceFile& Evaluator::source(const std::string& file, const std::string& function) {
  const auto found = reloaded_.find(file);
  if (found == reloaded_.end()) return source(file);
  const auto own = found->second.by_function.find(function.substr(function.rfind('.') + 1));
  return own != found->second.by_function.end() ? *own->second : found->second.running;
}

void Evaluator::note_reload(const std::string& file, const std::string& running, const std::string& text,
                            const std::vector<std::string>& names) {
  const auto parse = [&](const std::string& each) { return SourceFile{ask(evaluator::Source{file, each})}; };
  const auto newest = std::make_shared<const SourceFile>(parse(text));
  SourceFile of_host = parse(running);
  Reloaded& reloaded = reloaded_[file];
  reloaded.running_text = running;
  reloaded.running = std::move(of_host);
  for (const std::string& name : names) reloaded.by_function[name] = newest;
  sources_[file] = *newest;
}

std::map<std::string, std::string> Evaluator::running_texts() const {
  std::map<std::string, std::string> texts;
  for (const auto& [file, reloaded] : reloaded_) texts[file] = reloaded.running_text;
  return texts;
}

void Evaluator::forget_sources() {
  sources_.clear();
  reloaded_.clear();
}

}  // namespace pkdb
