#include "engine/checks/verdict.hpp"

#include "engine/diagnosis/report.hpp"
#include "support/error.hpp"

namespace pkdb {

int give_verdict(Session& session, int status) {
  const SharedState& shared = session.shared();
  const Program& program = session.target().program();
  if (!shared.coverage.has_verdict()) return status;
  try {
    if (!program.report.empty()) write_report(program.report, shared.diagnoses, shared.coverage.as_json());
  } catch (const Error& error) {
    shared.console.error(error.what());
  }
  shared.console.notice(shared.coverage.verdict());
  if (!program.batch || status != 0) return status;
  return shared.coverage.has_findings() ? kExitFault : shared.coverage.has_gaps() ? kExitUnchecked : 0;
}

}  // namespace pkdb
