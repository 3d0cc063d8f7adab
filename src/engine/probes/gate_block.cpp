#include "engine/probes/gate_block.hpp"

#include "engine/checks/tile_findings.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

using probe::GateOrders;

constexpr uint64_t kMostPrograms = uint64_t{1} << 28;
// Tries of some microseconds each, so a few seconds.
constexpr uint32_t kGatePatience = 1'000'000;
constexpr size_t kGateOrdersHead = offsetof(GateOrders, gates);

}  // namespace

GateBlock::GateBlock(SharedState& shared, TargetLink& link, const launches::Launch& launch,
                     const ProbeTables& tables, const IterationSpace& iterations, Triggers& triggers)
    : ProbeLink(link, MemorySpace::kDevice, probe::kGateOrdersOffset),
      launch_(launch),
      probes_(*tables.gated),
      iterations_(iterations),
      triggers_(triggers),
      tables_(tables),
      conditions_(shared, probes_, tables_, triggers),
      programs_(iterations.count().value_or(kMostPrograms + 1)),
      standing_offset_(probe::kGateArenaOffset + (probes_.arena_bytes + 7) / 8 * 8) {
  if (programs_ > kMostPrograms) fail("its grid has more than {} programs", kMostPrograms);
  if (probes_.gates.size() > probe::kMaxGates) fail("it has more than {} gates", probe::kMaxGates);
}

// --- Orders ---

std::vector<size_t> GateBlock::triggers_at(size_t gate) const {
  const probes::Gate& entry = probes_.gates[gate];
  std::vector<size_t> found;
  for (size_t trigger = 0; entry.leaving != true && !entry.check && trigger < orders_->trigger_count;
       ++trigger) {
    if (orders_->triggers[trigger].site == entry.site) found.push_back(trigger);
  }
  return found;
}

uint8_t GateBlock::finding_kind(size_t gate) const {
  const std::optional<size_t> check = probes_.gates[gate].check;
  return check ? finding_bit(tile_check(probes_, *check).kind) : 0;
}

bool GateBlock::is_wanted(size_t gate) const {
  const probe::CheckOrders& checks = orders_->checks;
  const uint8_t kind = finding_kind(gate);
  if (kind == probe::kWrite) return checks.watch_count != 0;
  return probe::is_wanted(checks, probe::Finding{.kind = kind},
                          static_cast<uint32_t>(probes_.gates[gate].site));
}

bool GateBlock::is_focus(uint64_t program) const {
  return orders_->has_focus &&
         (orders_->focus_iteration == probe::kAny || orders_->focus_iteration == program);
}

probe::Gate GateBlock::open_gate(size_t gate) {
  const uint32_t to_focus = orders_->focus_iteration == probe::kAny ? probe::kToAnyone : probe::kToFocus;
  probe::Gate open{};
  if (is_wanted(gate)) open.open_to = probe::kToAnyone;
  if (tables_.step_ends(*orders_, gate, step_origin_)) open.open_to |= to_focus;
  for (const size_t trigger : triggers_at(gate)) {
    Breakpoint* const breakpoint = triggers_.breakpoint_of(trigger);
    if (!orders_->triggers[trigger].conditional) {
      open.open_to |= orders_->follow && orders_->has_focus ? to_focus : probe::kToAnyone;
    } else if (breakpoint != nullptr) {
      conditions_.open(open, gate, *breakpoint);
    }
  }
  return open;
}

std::string GateBlock::gate_orders() {
  const auto orders = std::make_unique<GateOrders>();
  orders->focus = orders_->focus_iteration;
  orders->hold = orders_->hold ? 1 : 0;
  orders->patience = orders_->patience != 0 ? kGatePatience : 0;
  orders->alert = orders_->checks.alert & probe::kAlertToProbes;
  orders->drops = orders_->checks.drops ? 1 : 0;
  for (size_t gate = 0; gate < probes_.gates.size(); ++gate) orders->gates[gate] = open_gate(gate);
  for (Breakpoint* const breakpoint : triggers_.applicable()) conditions_.warn_if_bypassed(*breakpoint);
  return {reinterpret_cast<const char*>(orders.get()),
          kGateOrdersHead + probes_.gates.size() * sizeof(probe::Gate)};
}

std::string GateBlock::lean_orders() const {
  std::string wanted(probes_.sites.size(), '\0');
  for (uint32_t site = 0; site < wanted.size(); ++site) {
    uint8_t kinds = 0;
    for (const uint8_t kind : {probe::kBounds, probe::kNan, probe::kInfinity, probe::kRace, probe::kInit})
      kinds |= probe::is_wanted(orders_->checks, probe::Finding{.kind = kind}, site) ? kind : 0;
    wanted[site] = static_cast<char>(kinds);
  }
  return wanted;
}

agent::Opening GateBlock::opening() {
  written_ = probes_.gates.empty() ? lean_orders() : gate_orders();
  agent::Opening block = describe_block(standing_offset_ + 2 * probes_.partitions * programs_);
  block.standing = standing_offset_;
  return block;
}

bool GateBlock::write_orders() {
  if (probes_.gates.empty()) return false;  // A lean launch is heard of only once it is over.
  Pieces pieces;
  find_changes(gate_orders(), kGateOrdersHead, pieces);
  return write_pieces(pieces);
}

void GateBlock::begin_move() {
  // A step that follows no program, as Ctrl-C's, may end anywhere.
  step_origin_ = orders_->focus_iteration == probe::kAny ? std::nullopt : std::optional<size_t>(report_.gate);
  if (orders_->skipping == 0) return;
  link_.write(space_, address_ + offsetof(probe::GateReport, skipping), bytes_of(orders_->skipping));
}

// --- Stops ---

OpenStop GateBlock::read_stop() {
  OpenStop open;
  const probe::GateReport report = read_items<probe::GateReport>(0, 1)[0];
  if (report.lock == 0) return open;
  if (report.gate >= probes_.gates.size() || report.program >= programs_)
    fail("the kernel has overwritten pkdb's record of its programs");
  report_ = report;
  const probes::Gate& gate = probes_.gates[report.gate];
  open.stop = {.phase = probe::kSealed, .serial = report.serial, .gathered = 1, .group = report.program};
  open.stop.group_size = 1;
  open.scalars = read(probe::kGateArenaOffset, 8 * tables_.leaf_count(report.gate));

  probe::Member member{.serial = report.serial, .record_bytes = 1, .iteration = report.program};
  member.site = static_cast<uint16_t>(gate.site);
  member.leaving = gate.leaving == true;
  member.stepped = is_focus(report.program) && tables_.step_ends(*orders_, report.gate, step_origin_);
  member.found = is_wanted(report.gate) ? finding_kind(report.gate) : 0;
  for (const size_t trigger : triggers_at(report.gate)) {
    const bool is_conditional = orders_->triggers[trigger].conditional;
    if (is_conditional) member.unsure |= uint64_t{1} << trigger;
    if (is_conditional || !orders_->follow || !orders_->has_focus || is_focus(report.program))
      member.hits |= uint64_t{1} << trigger;
  }
  open.members.push_back(member);
  return open;
}

std::vector<probe::Finding> GateBlock::read_findings(uint32_t /*member*/) {
  const size_t check = probes_.gates[report_.gate].check.value();
  return examine_evidence(tile_check(probes_, check), check, orders_->checks,
                          [&](const Json& value, size_t size) {
                            return read(probe::kGateArenaOffset + tables_.slot(report_.gate, value), size);
                          });
}

std::vector<Frame> GateBlock::frames(const OpenStop& open, uint32_t /*member*/) const {
  const Arena arena{address_ + probe::kGateArenaOffset, open.scalars, [&](uint64_t address, size_t size) {
                      return link_.read(MemorySpace::kShared, address, size);
                    }};
  const evaluator::Scope scope{.frame = 0,
                               .launch = launch_.count,
                               .stop = report_.serial,
                               .program = iterations_.index_of(report_.program),
                               .grid = iterations_.extent(),
                               .arrays = std::make_optional<Json>(probes_.arrays)};
  return tables_.frames(report_.gate, arena, scope);
}

std::vector<uint16_t> GateBlock::read_where(uint64_t first, uint64_t count) {
  std::vector<uint16_t> standing = read_items<uint16_t>(standing_offset_ + 2 * first, count);
  for (uint16_t& where : standing) {
    if (where != probe::kNotStarted && where <= probes_.gates.size())
      where = probes_.gates[where - 1].site + 1;
  }
  return standing;
}

std::optional<bool> GateBlock::has_finished(uint64_t iteration) {
  return read_where(iteration, 1)[0] == probe::kIdle;
}

}  // namespace pkdb
