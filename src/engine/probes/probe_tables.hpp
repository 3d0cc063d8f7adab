// What the numbers in a debug variant's probes stand for, and with that, the reading of a thread's record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/kernel_stop.hpp"

namespace pkdb {

// Whether it is a checked variant.
bool has_checks(const probes::Probes& described);

// Where a record lies, and so what its values' addresses mean.
struct RecordOrigin {
  uint64_t address = 0;
  MemorySpace space{};
  MemorySpace view_space{};
  bool assignable = true;
  int64_t launch_count = 0;
};

struct ProbeTables {
  explicit ProbeTables(const probes::Probes& described);

  // Every name that is the kernel's in this function, captured ones included.
  std::vector<std::string> names_in(size_t function) const;
  // The site's file and line, with no variables. Throws Error if there is no such site.
  Frame place_of(size_t site) const;
  // For an expression in a kernel's frame that has these variables.
  evaluator::Scope scope_of(const Variables& variables, const std::string& file, int64_t launch_count) const;
  // Adds the names that the site's function binds and `variables` lacks. `reason` overrides the usual ones.
  void add_missing(Variables& variables, size_t site, const char* reason) const;
  // The frames in a record (src/probe/layout.hpp), innermost first. Throws Error if it is damaged.
  std::vector<Frame> read_record(std::string_view record, const RecordOrigin& origin) const;

  std::vector<std::string> names;
  std::vector<probes::Function> functions;
  std::vector<probes::Site> sites;
  Json arithmetic;  // These two are the evaluator's to read.
  std::optional<Json> dtypes;
  bool is_checked;
  std::unique_ptr<probes::GatedProbes> gated;  // Null if it stops by thread; and then these count:
  std::map<std::string, launches::Variable> forms;
  std::vector<probes::Check> checks;
};

}  // namespace pkdb
