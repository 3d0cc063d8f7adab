// What the numbers in a debug variant's probes stand for, and with that, the reading of a thread's record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/kernel_stop.hpp"

namespace pkdb {

struct ProbedFunction {
  std::string name;
  std::string file;
  int line = 0;
  std::vector<std::string> parameters;
  std::vector<std::string> locals;
  std::map<std::string, int> declared;  // the line that first binds each
  std::optional<size_t> enclosing;
  std::string final_pass;  // a scan's flag
};

struct ProbeSite {
  size_t function = 0;
  int line = 0;
};

// Where a record lies, and so what its values' addresses mean.
struct RecordOrigin {
  uint64_t address = 0;
  std::string space;
  std::string view_space;
  bool assignable = true;
  int64_t launch_count = 0;
};

struct ProbeTables {
  explicit ProbeTables(const Json& probes);

  // Every name that is the kernel's in this function, captured ones included.
  std::vector<std::string> names_in(size_t function) const;
  // The site's file and line, with no variables. Throws Error if there is no such site.
  Frame place_of(size_t site) const;
  // Adds the names that the site's function binds and `variables` lacks. `reason` overrides the usual ones.
  void add_missing(Json& variables, size_t site, const char* reason) const;
  // The frames in a record (src/probe/layout.hpp), innermost first. Throws Error if it is damaged.
  std::vector<Frame> read_record(std::string_view record, const RecordOrigin& origin) const;

  bool gated;  // src/probe/gates.hpp
  std::vector<std::string> names;
  Json forms;  // by the number of a name; see forms.hpp
  std::vector<ProbedFunction> functions;
  std::vector<ProbeSite> sites;
};

}  // namespace pkdb
