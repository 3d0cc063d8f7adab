// What a gated variant's gates are (src/probe/gates.hpp), and with that, where a step ends and what the
// arena holds.
#pragma once

#include <functional>

#include "engine/probes/probe_tables.hpp"
#include "probe/layout.hpp"

namespace pkdb {

// The arena of an open stop.
struct Arena {
  uint64_t address = 0;
  std::string_view scalars;  // its beginning: eight bytes for each leaf
  std::function<std::string(uint64_t address, size_t size)> read_shared;
};

class GateTables {
 public:
  // They must be those of a gated variant.
  explicit GateTables(const ProbeTables& tables);

  // Whether the focus, last seen at `from`, is to stop for the step in progress when it comes to this gate.
  bool step_ends(const probe::Orders& orders, size_t gate, std::optional<size_t> from) const;
  // The offset of one of a gate's leaves in the arena.
  uint64_t slot(size_t gate, const Json& value) const;
  size_t leaf_count(size_t gate) const { return probes_.gates.at(gate).slots.size(); }
  // The number by which a range test names this scalar at this gate.
  std::optional<uint32_t> quantity(size_t gate, const std::string& name) const;
  // Innermost first. `scope` is what their scopes have in common.
  std::vector<Frame> frames(size_t gate, const Arena& arena, const evaluator::Scope& scope) const;

 private:
  bool is_on_stack(size_t call, size_t innermost) const;
  void fill_in(Json& value, size_t gate, const Arena& arena) const;
  Json read_mbarriers(const Json& value, size_t gate, const Arena& arena) const;

  const probes::GatedProbes& probes_;
  const ProbeTables& tables_;
  std::vector<uint16_t> depths_;  // of the calls
};

}  // namespace pkdb
