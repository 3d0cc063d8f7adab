// The files that the program has loaded, and the kernels that it has defined.
//
// The agent can answer no question at a kernel stop, a hang or a fault. So it tells of changes beforehand: at
// each host prompt and debug launch, and at the first launch after an import, a definition or a build.
// Launches since then are counted from the ring.
#pragma once

#include <map>

#include "engine/target_link.hpp"

namespace pkdb {

class Inventory {
 public:
  struct Census {
    std::vector<agent::DefinedKernel> kernels;  // oldest first
    bool is_exact = true;                       // if not, launches have left the ring uncounted
  };

  void add(const agent::Inventory& news);

  // The program's sys.path.
  const std::vector<std::string>& search_path() const { return search_path_; }
  const std::vector<std::string>& files() const { return files_; }
  Census count_launches(TargetLink& link) const;
  // Those called `name` or `Class.name`. The program's own hide those of libraries.
  std::vector<agent::DefinedKernel> kernels_named(const std::string& name) const;
  // "ops/norm.py:12", with as much of the path as `break` needs.
  std::string place_of(const agent::DefinedKernel& kernel) const;

 private:
  std::vector<std::string> search_path_;
  std::vector<std::string> files_;
  std::map<int, agent::DefinedKernel> kernels_;
  uint64_t serial_ = 0;
};

}  // namespace pkdb
