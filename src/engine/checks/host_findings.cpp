#include "engine/checks/host_findings.hpp"

#include "engine/diagnosis/report.hpp"

namespace pkdb {

std::optional<std::string> take_host_finding(SharedState& shared, const Program& program, uint64_t rank,
                                             const agent::Found& found) {
  if (!shared.settings.checks.reported.insert(fmt::format("{} {}", rank, found.headline)).second) {
    shared.coverage.note_unshown(1);
    return std::nullopt;
  }
  shared.coverage.note_finding();
  std::string text = found.headline + "\n";
  for (const std::string& note : found.notes) text += "  " + note + "\n";
  const std::string stack = describe_folded_stack(host_frames(found.frames, 0), 0);
  if (!program.report.empty()) add_to_report(shared, finding_as_json(found, text + stack), program.report);
  if (found.is_past) return text + stack + "The program has since come to:\n";
  return program.batch ? text + stack : text;
}

}  // namespace pkdb
