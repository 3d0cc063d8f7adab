#include "engine/checks/finding_report.hpp"

#include "engine/diagnosis/report.hpp"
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

void report_finding(SharedState& shared, KernelStop& stop, const std::string& file) {
  const Finding finding = stop.finding().value_or(Finding{});
  const Json& launch = stop.launch();
  Json group = {{"kernel", launch.at("kernel")},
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
  shared.diagnoses.push_back({{"kind", "check"},
                              {"headline", finding.headline},
                              {"reason", finding.kind},
                              {"kernel", launch.at("kernel")},
                              {"space", launch.at("space")},
                              {"launch", {{"count", launch.at("count")}, {"policy", launch.at("policy")}}},
                              {"remarks", Json::array()},
                              {"text", stop.diagnosis()},
                              {"groups", Json::array({group})}});
  try {
    write_report(file, shared.diagnoses);
  } catch (const Error& error) {
    shared.console.error(error.what());
  }
}

}  // namespace pkdb
