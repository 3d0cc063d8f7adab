#include "engine/kernel_stop.hpp"

#include <fmt/format.h>

namespace pkdb {

std::string Frame::describe() const {
  return line > 0 ? function + " at " + short_place(*this) : function;
}

std::vector<Frame> host_frames(const std::vector<launches::HostFrame>& frames, int64_t launch_count) {
  std::vector<Frame> host;
  for (const launches::HostFrame& frame : frames) {
    const evaluator::Scope scope{.frame = host.size(), .launch = launch_count};
    host.push_back({frame.function, frame.file, frame.line, false, {}, scope});
  }
  return host;
}

std::string describe_statement(SharedState& shared, const Frame& frame) {
  const std::string statement = shared.evaluator.source(frame.file, frame.function).statement(frame.line);
  return statement.empty() ? "" : "-> " + shared.console.highlight(statement) + "\n";
}

std::string describe_location(SharedState& shared, const Frame& frame, const std::string& suffix) {
  if (frame.line <= 0) return fmt::format("> {}(), which has no line information\n", frame.function);
  return fmt::format("> {}({}){}(){}\n{}", frame.file, frame.line, frame.function, suffix,
                     describe_statement(shared, frame));
}

std::string describe_stack(const std::vector<Frame>& frames, const std::string& indent) {
  std::string text;
  for (size_t i = 0; i < frames.size(); ++i)
    text += fmt::format("{}#{} {}\n", indent, i, frames[i].describe());
  return text;
}

}  // namespace pkdb
