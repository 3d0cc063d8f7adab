#include "engine/probes/triggers.hpp"

#include <algorithm>
#include <cctype>

#include "probe/bytecode.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

static_assert(static_cast<int>(evaluator::Operation::kBitXor) == static_cast<int>(probe::Operation::kBitXor));

bool mentions_name(const std::string& expression, const std::string& name) {
  const auto is_letter = [&](size_t at) {
    return at < expression.size() &&
           (std::isalnum(static_cast<uint8_t>(expression[at])) != 0 || expression[at] == '_');
  };
  for (size_t at = expression.find(name); !name.empty() && at != std::string::npos;
       at = expression.find(name, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + name.size())) return true;
  }
  return false;
}

// `break NAME` on a plain function has the line of its `def`, since only a trace shows it to be kernel code.
bool is_entry_of(const Breakpoint& breakpoint, const ProbeTables& tables, size_t site) {
  const size_t function = tables.sites[site].function;
  if (breakpoint.function.empty() || breakpoint.in_kernel ||
      tables.functions[function].line != breakpoint.line)
    return false;
  return std::none_of(tables.sites.begin(), tables.sites.begin() + static_cast<std::ptrdiff_t>(site),
                      [&](const probes::Site& each) { return each.function == function; });
}

}  // namespace

Triggers::Triggers(SharedState& shared, const ProbeTables& tables,
                   const std::shared_ptr<const EvaluationContext>& context, const launches::Launch& launch,
                   const std::vector<int>& skipped)
    : shared_(shared), tables_(tables), context_(context), launch_(launch) {
  for (const int id : skipped) {
    if (const Breakpoint* const breakpoint = shared.breakpoints.find(id))
      ruled_out_[id] = breakpoint->condition;
  }
}

std::vector<Breakpoint*> Triggers::applicable() const {
  std::vector<Breakpoint*> found;
  for (auto& [id, breakpoint] : shared_.breakpoints.all()) {
    const auto ruled_out = ruled_out_.find(id);
    const bool cannot_hold = ruled_out != ruled_out_.end() && ruled_out->second == breakpoint.condition;
    if (!breakpoint.in_tracer && breakpoint.applies_to(context_->target->rank()) && breakpoint.enabled &&
        !cannot_hold)
      found.push_back(&breakpoint);
  }
  return found;
}

void Triggers::arm(probe::Orders& orders, std::optional<size_t> sought_site) {
  ids_.clear();
  std::fill(std::begin(orders.armed), std::end(orders.armed), 0);
  size_t code_used = 0;
  for (Breakpoint* const candidate : applicable()) {
    Breakpoint& breakpoint = *candidate;
    for (size_t site = 0; site < tables_.sites.size(); ++site) {
      const probes::Site& each = tables_.sites[site];
      const std::string& file = tables_.functions.at(each.function).file;
      const bool is_there =
          file == breakpoint.file
              ? each.line == breakpoint.line || is_entry_of(breakpoint, tables_, site)
              : shared_.generated.begins_at(breakpoint.file, breakpoint.line, file, each.line);
      if (!is_there) continue;
      if (sought_site && (site == *sought_site || breakpoint.condition.empty())) continue;
      add(orders, breakpoint, site, code_used);
    }
  }
  orders.trigger_count = static_cast<uint32_t>(ids_.size());
}

void Triggers::add(probe::Orders& orders, Breakpoint& breakpoint, size_t site, size_t& code_used) {
  if (ids_.size() == probe::kMaxTriggers) {
    shared_.console.notice(
        fmt::format("Breakpoint {} is not armed: a kernel can hold {} breakpoints at most.", breakpoint.id,
                    probe::kMaxTriggers));
    return;
  }
  const size_t function = tables_.sites[site].function;
  probe::Trigger trigger{};
  trigger.site = static_cast<uint16_t>(site);
  trigger.ask = breakpoint.ignore > 0;
  // A condition on the pass asks for both.
  trigger.any_pass = shared_.settings.both_scan_passes ||
                     mentions_name(breakpoint.condition, tables_.functions[function].final_pass.value_or(""));
  trigger.conditional = !breakpoint.condition.empty();
  if (trigger.conditional && !tables_.gated) {
    const evaluator::CompiledCondition& condition = compiled(breakpoint, site);
    const bool fits = condition.code.size() <= probe::kMaxInstructions - code_used;
    if (fits) {
      trigger.code = static_cast<uint16_t>(code_used);
      trigger.code_count = static_cast<uint16_t>(condition.code.size());
      for (const evaluator::Instruction& each : condition.code)
        orders.code[code_used++] = {static_cast<uint16_t>(each.operation), each.name, each.count,
                                    each.operand};
    }
    warn_if_slow(breakpoint, fits ? condition.obstacle : "it is too long");
  }
  orders.triggers[ids_.size()] = trigger;
  orders.armed[site] |= probe::kHasTrigger;
  ids_.push_back(breakpoint.id);
}

void Triggers::warn_if_slow(Breakpoint& breakpoint, const std::string& obstacle) {
  if (obstacle.empty() || breakpoint.known_to_be_slow == breakpoint.condition) return;
  breakpoint.known_to_be_slow = breakpoint.condition;
  shared_.console.line(
      fmt::format("The condition of breakpoint {} cannot be compiled into the kernel ({}), so "
                  "the debugger tests it, which is slow.",
                  breakpoint.id, obstacle));
}

const evaluator::CompiledCondition& Triggers::compiled(const Breakpoint& breakpoint, size_t site) {
  const size_t function = tables_.sites[site].function;
  const auto [entry, is_new] = compiled_.try_emplace({breakpoint.condition, function});
  if (!is_new) return entry->second;
  try {
    const evaluator::Scope scope = tables_.scope_of({}, tables_.functions[function].file, launch_.count);
    const evaluator::Condition request{breakpoint.condition, scope, tables_.names_in(function), tables_.names,
                                       tables_.dtypes};
    entry->second = shared_.evaluator.ask(request, context_);
  } catch (const Error& error) {
    entry->second = {.code = {{evaluator::Operation::kUnsure}}, .obstacle = error.what()};
  }
  return entry->second;
}

Breakpoint* Triggers::breakpoint_of(size_t trigger) const {
  return trigger < ids_.size() ? shared_.breakpoints.find(ids_[trigger]) : nullptr;
}

}  // namespace pkdb
