#include "engine/live/reloads.hpp"

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

void follow_reload(SharedState& shared, const agent::Reloaded& reloaded) {
  const std::string& file = reloaded.file;
  const std::string& text = reloaded.text;
  try {
    shared.evaluator.note_reload(file, reloaded.running, text, reloaded.names);
    for (auto& [id, breakpoint] : shared.breakpoints.all()) {
      if (!breakpoint.in_kernel || breakpoint.file != file || breakpoint.file_text == text) continue;
      const evaluator::Relocated moved =
          shared.evaluator.ask(evaluator::Relocate{file, breakpoint.line, !breakpoint.function.empty(),
                                                   breakpoint.file_text, text, reloaded.functions});
      if (!moved.line) continue;
      breakpoint.file_text = text;
      if (std::exchange(breakpoint.line, *moved.line) != *moved.line)
        shared.console.line(fmt::format("Breakpoint {} moved to {}:{}", id, file, breakpoint.line));
    }
  } catch (const Error& error) {
    shared.console.error(fmt::format("Cannot move the breakpoints of {}: {}", base_name(file), error.what()));
  }
}

}  // namespace pkdb
