#include "engine/kernel_stop.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.hpp"

namespace pkdb {
namespace {

// "torch" for a file of that package, "threading" for threading.py; empty if the file is no library's.
std::string library_of(std::string_view file) {
  const auto first_name = [&](size_t start) {
    return std::string(file.substr(start, file.find_first_of("/.>", start) - start));
  };
  for (const std::string_view mark : {"/site-packages/", "/dist-packages/", "<frozen "}) {
    if (const size_t at = file.rfind(mark); at != std::string_view::npos) return first_name(at + mark.size());
  }
  for (const std::string_view mark : {"/lib/python3.", "/lib64/python3."}) {
    if (const size_t at = file.rfind(mark); at != std::string_view::npos)
      return first_name(file.find('/', at + mark.size()) + 1);
  }
  return "";
}

std::string thread_heading(const std::vector<Frame>& frames, size_t index, const std::string& indent) {
  const bool begins = frames[index].of_main_thread && (index == 0 || !frames[index - 1].of_main_thread);
  return begins ? indent + "Another thread made the launch. The main thread was then at:\n" : "";
}

}  // namespace

bool is_library_file(std::string_view file) {
  return !library_of(file).empty();
}

std::string Frame::describe() const {
  return line > 0 ? function + " at " + short_place(*this) : function;
}

std::optional<std::string> KernelStop::travel(
    Travel /*travel*/) {  // NOLINT(performance-unnecessary-value-param)
  fail("This launch runs the optimised kernel, which keeps no past. Stop in it at a breakpoint or a check{}",
       cause_ == StopCause::kFault ? "; or `rewind` repeats it under the bounds check" : "");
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
  std::string text = statement.empty() ? "" : "-> " + shared.console.highlight(statement) + "\n";
  for (const Frame& origin : shared.generated.origins_of(frame)) {
    const std::string written = shared.evaluator.source(origin.file, origin.function).statement(origin.line);
    text += fmt::format("   from {}: {}\n", short_place(origin), shared.console.highlight(written));
  }
  return text;
}

std::string describe_location(SharedState& shared, const Frame& frame, const std::string& suffix) {
  if (frame.line <= 0) return fmt::format("> {}(), which has no line information\n", frame.function);
  return fmt::format("> {}({}){}(){}\n{}", frame.file, frame.line, frame.function, suffix,
                     describe_statement(shared, frame));
}

std::string describe_stack(const std::vector<Frame>& frames, const std::string& indent) {
  std::string text;
  for (size_t i = 0; i < frames.size(); ++i)
    text += fmt::format("{}{}#{} {}\n", thread_heading(frames, i, indent), indent, i, frames[i].describe());
  return text;
}

std::string describe_folded_stack(const std::vector<Frame>& frames, size_t selected) {
  const auto folds = [&](size_t i) {
    const bool is_callers = i > 0 && !frames[i].in_kernel && !frames[i - 1].in_kernel;
    return is_callers && i != selected && is_library_file(frames[i].file);
  };
  std::string text;
  for (size_t first = 0; first < frames.size();) {
    std::vector<std::string> libraries;
    size_t end = first;
    for (; end < frames.size() && folds(end) && frames[end].of_main_thread == frames[first].of_main_thread;
         ++end) {
      std::string library = library_of(frames[end].file);
      if (std::ranges::count(libraries, library) == 0) libraries.push_back(std::move(library));
    }
    text += thread_heading(frames, first, "");
    text += end > first + 1 ? fmt::format("#{}-{} in {}\n", first, end - 1, fmt::join(libraries, ", "))
                            : fmt::format("#{} {}\n", first, frames[first].describe());
    first = std::max(end, first + 1);
  }
  return text;
}

}  // namespace pkdb
