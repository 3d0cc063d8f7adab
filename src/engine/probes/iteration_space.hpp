// The iterations of a launch: how the probe numbers them, and how the user names them.
#pragma once

#include <string>
#include <vector>

#include "probe/layout.hpp"
#include "protocol/launches.hpp"

namespace pkdb {

class IterationSpace {
 public:
  explicit IterationSpace(const launches::Policy& policy);

  // Each of a GPU's threads is one iteration, and no parameter holds its number.
  bool is_threads() const { return kind_ == launches::PolicyKind::kThreads; }
  bool is_team() const { return kind_ == launches::PolicyKind::kTeam; }
  bool is_grid() const { return kind_ == launches::PolicyKind::kGrid; }
  const std::vector<int64_t>& begin() const { return begin_; }
  const std::vector<uint64_t>& extent() const { return extent_; }
  // A team policy may leave this to the runtime, so it is known only at a stop.
  void set_team_size(uint32_t size);
  // For a launch that comes to one parallel loop after another: the iterations are that loop's from now on.
  void enter(const probe::Loop& loop);
  // None if the policy is unknown; an upper bound while the team size is.
  std::optional<uint64_t> count() const;

  std::vector<int64_t> index_of(uint64_t number) const;
  // Throws Error if the launch has no such iteration.
  uint64_t number_of(std::vector<int64_t> index) const;

  // "200", or "(2, 3)".
  std::string name(uint64_t number) const;
  // "iteration 200", or "serial code".
  std::string title(uint64_t number) const;
  // "iteration 200 of 256".
  std::string describe(uint64_t number) const;

 private:
  std::vector<int64_t> end() const;

  launches::PolicyKind kind_;
  std::vector<int64_t> begin_;
  std::vector<uint64_t> extent_;
  uint64_t first_ = 0;  // the number of `begin_`
};

}  // namespace pkdb
