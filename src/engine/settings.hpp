// What `set` changes.
#pragma once

#include <string>
#include <vector>

#include "engine/checks/check_settings.hpp"
#include "engine/live/tolerance.hpp"

namespace pkdb {

struct Settings {
  int64_t print_elements = 128;
  bool verbose = false;
  bool profile = false;
  bool follow = true;
  bool pipelining = false;
  bool both_scan_passes = false;
  bool snapshots_always = false;
  double hang_timeout = 0;  // seconds; 0: never
  double rank_wait = 5;     // seconds
  CheckSettings checks;
  Tolerance tolerance;
  std::string capture_file;  // --capture's, until a launch has failed
};

struct Setting {
  const char* name;
  const char* help;
  std::string (*show)(const Settings&);
  // Throws Error, and changes nothing, if the text is not a value of this setting.
  void (*assign)(Settings&, const std::string&);
};

const std::vector<Setting>& all_settings();
// Throws Error if there is none of that name.
const Setting& find_setting(const std::string& name);

}  // namespace pkdb
