// A target's part in hotswap, reload and the profile. The agent does the work, and reports here.
#include "engine/target.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {

void Target::reload(const std::string& kernel) {
  pending_reloads_.push_back(kernel);
  if (state_ == State::kAtHost) host_command("");
  if (is_under_way()) run_on();
}

void Target::on_swap_refused(const Json& event) {
  shared_.swaps.remove(event.at("id"));
  shared_.console.error(event.at("text").get<std::string>());
  reply(Json::object());
}

void Target::on_reloaded(const Json& event) {
  const std::string file = event.at("file");
  const std::string text = event.at("text");
  try {
    shared_.evaluator.note_reload(file, event.at("running"), text, event.at("names"));
    for (auto& [id, breakpoint] : shared_.breakpoints.all()) {
      if (!breakpoint.in_kernel || breakpoint.file != file || breakpoint.file_text == text) continue;
      const evaluator::Relocated moved =
          shared_.evaluator.ask(evaluator::Relocate{file, breakpoint.line, !breakpoint.function.empty(),
                                                    breakpoint.file_text, text, event.at("functions")});
      if (!moved.line) continue;
      breakpoint.file_text = text;
      if (std::exchange(breakpoint.line, *moved.line) != *moved.line)
        shared_.console.line(fmt::format("Breakpoint {} moved to {}:{}", id, file, breakpoint.line));
    }
  } catch (const Error& error) {
    shared_.console.error(
        fmt::format("Cannot move the breakpoints of {}: {}", base_name(file), error.what()));
  }
  reply(Json::object());
}

void Target::on_profile(const Json& event) {
  profile_ = event.at("text");
}

void Target::show_profile() {
  if (!profile_.empty()) shared_.console.write(std::exchange(profile_, ""));
}

}  // namespace pkdb
