#include "engine/settings.hpp"

#include <fmt/ranges.h>

#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

template <bool Settings::*member>
std::string show_switch(const Settings& settings) {
  return settings.*member ? "on" : "off";
}

template <bool Settings::*member>
void assign_switch(Settings& settings, const std::string& text) {
  const bool on = text == "on" || text == "true" || text == "True" || text == "1";
  if (!on && text != "off" && text != "false" && text != "False" && text != "0") {
    fail("'{}' is neither on nor off", text);
  }
  settings.*member = on;
}

void assign_print_elements(Settings& settings, const std::string& text) {
  const int64_t count = parse_integer(text).value_or(0);
  if (count < 1) fail("print_elements must be a whole number from 1, not '{}'", text);
  settings.print_elements = count;
}

void assign_scan_passes(Settings& settings, const std::string& text) {
  if (text != "final" && text != "both") fail("scan_passes must be final or both, not '{}'", text);
  settings.both_scan_passes = text == "both";
}

void assign_snapshots(Settings& settings, const std::string& text) {
  if (text != "auto" && text != "always") fail("snapshots must be auto or always, not '{}'", text);
  settings.snapshots_always = text == "always";
}

void assign_hang_timeout(Settings& settings, const std::string& text) {
  const std::optional<double> seconds = text == "off" ? 0 : parse_amount(text);
  if (!seconds) fail("the hang timeout must be a number of seconds, or off, not '{}'", text);
  settings.hang_timeout = *seconds;
}

void assign_rank_wait(Settings& settings, const std::string& text) {
  constexpr double kLongest = 1e6;
  const std::optional<double> seconds = parse_amount(text);
  if (!seconds || *seconds > kLongest) fail("rank_wait must be a number of seconds, not '{}'", text);
  settings.rank_wait = *seconds;
}

}  // namespace

const std::vector<Setting>& all_settings() {
  static const std::vector<Setting> kSettings = {
      {"print_elements", "How many elements of an array are shown before it is summarised.",
       [](const Settings& s) { return std::to_string(s.print_elements); }, assign_print_elements},
      {"verbose", "Say when the native debugger attaches and detaches.", show_switch<&Settings::verbose>,
       assign_switch<&Settings::verbose>},
      {"profile", "Count and time each kernel's launches, and show the totals at exit.",
       show_switch<&Settings::profile>, assign_switch<&Settings::profile>},
      {"follow", "Unconditional breakpoints concern one iteration a launch; off: every iteration.",
       show_switch<&Settings::follow>, assign_switch<&Settings::follow>},
      {"scan_passes", "Whether a scan's body stops in its final pass or in both.",
       [](const Settings& s) { return std::string(s.both_scan_passes ? "both" : "final"); },
       assign_scan_passes},
      {"pipelining",
       "Put no probes in a Triton loop that is software-pipelined, unless it holds a breakpoint.",
       show_switch<&Settings::pipelining>, assign_switch<&Settings::pipelining>},
      {"check", "Stop where a check fails: bounds,nan,inf,race,init,tuning or all [in KERNEL,...], or off.",
       [](const Settings& s) { return s.checks.describe(); },
       [](Settings& s, const std::string& text) { s.checks = CheckSettings::parse(text); }},
      {"hang_timeout", "Stop and diagnose when a kernel has run for this many seconds.",
       [](const Settings& s) { return s.hang_timeout > 0 ? fmt::format("{:g}", s.hang_timeout) : "off"; },
       assign_hang_timeout},
      {"tolerance",
       "Floats this close count as equal in compare: a number, any of abs A, rel R, ulp N, or off.",
       [](const Settings& s) { return s.tolerance.describe(); },
       [](Settings& s, const std::string& text) { s.tolerance = Tolerance::parse(text); }},
      {"snapshots",
       "Whether large arrays that a launch changes in place are copied for going back: auto, where a stop is "
       "likely, or always.",
       [](const Settings& s) { return std::string(s.snapshots_always ? "always" : "auto"); },
       assign_snapshots},
      {"rank_wait", "How many seconds the prompt waits for the other ranks after the first has stopped.",
       [](const Settings& s) { return fmt::format("{:g}", s.rank_wait); }, assign_rank_wait},
  };
  return kSettings;
}

const Setting& find_setting(const std::string& name) {
  std::vector<std::string> names;
  for (const Setting& setting : all_settings()) {
    if (name == setting.name) return setting;
    names.emplace_back(setting.name);
  }
  fail("There is no setting '{}'; there are {}", name, fmt::join(names, ", "));
}

}  // namespace pkdb
