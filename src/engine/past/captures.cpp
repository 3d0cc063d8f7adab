#include "engine/past/captures.hpp"

namespace pkdb {

std::string save_launch(SharedState& shared, KernelStop& stop, const std::string& file) {
  const std::string failure = stop.cause() == StopCause::kRequested ? ""
                              : stop.finding()                      ? stop.finding()->headline
                                                                    : split(stop.diagnosis(), '\n').at(0);
  const std::optional<Json>& recorded = stop.context()->message.arguments;
  const evaluator::Capture request{file, stop.launch(), recorded.value_or(Json::array()), failure};
  return shared.evaluator.ask(request, stop.context()).text;
}

Replay::Replay() : folder_(std::filesystem::canonical(std::filesystem::temp_directory_path())) {}

std::string Replay::prepare(Evaluator& evaluator, const std::string& file, const std::string& space,
                            Program& program) const {
  const evaluator::Unpacked unpacked =
      evaluator.ask(evaluator::Unpack{file, folder_.path + "/launch", space});
  program.name = unpacked.script;
  program.entry_line = unpacked.line;
  program.arguments = {unpacked.space};
  // They decide which of the source is kernel code, so pkdb's own processes need them too.
  for (const auto& [name, value] : unpacked.environment) setenv(name.c_str(), value.c_str(), 1);
  if (program.runtime.empty()) program.runtime = unpacked.runtime;
  return unpacked.summary;
}

}  // namespace pkdb
