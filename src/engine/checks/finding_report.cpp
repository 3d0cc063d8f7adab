#include "engine/checks/finding_report.hpp"

#include "support/error.hpp"

namespace pkdb {
namespace {

Json locals_as_json(SharedState& shared, const KernelStop& stop) {
  const evaluator::Variables request{stop.frames()[0].scope, shared.settings.print_elements};
  Json locals = Json::object();
  try {
    for (const evaluator::Brief& each : shared.evaluator.ask(request, stop.context()).variables)
      locals[each.name] = each.text;
  } catch (const Error&) {
    return nullptr;  // The rest of the report is still true.
  }
  return locals;
}

}  // namespace

Json finding_as_json(SharedState& shared, KernelStop& stop) {
  const Finding finding = stop.finding().value_or(Finding{});
  const launches::Launch& launch = stop.launch();
  Json group = {{"kernel", launch.kernel},
                {"threads", 1},
                {"first_thread", stop.describe_focus()},
                {"notes", finding.notes},
                {"locals", locals_as_json(shared, stop)}};
  for (const Frame& frame : stop.frames()) {
    group["stack"].push_back({{"function", frame.function},
                              {"file", frame.file},
                              {"line", frame.line},
                              {"in_kernel", frame.in_kernel}});
  }
  return {{"kind", "check"},
          {"headline", finding.headline},
          {"reason", name_of_finding(finding.kind)},
          {"kernel", launch.kernel},
          {"space", launch.space},
          {"launch", {{"count", launch.count}, {"policy", launch.policy}}},
          {"remarks", Json::array()},
          {"text", stop.diagnosis()},
          {"groups", Json::array({group})}};
}

}  // namespace pkdb
