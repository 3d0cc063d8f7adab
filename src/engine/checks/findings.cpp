#include "engine/checks/findings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/checks/shadow_findings.hpp"
#include "engine/checks/tile_findings.hpp"
#include "engine/checks/traced_findings.hpp"
#include "engine/probes/iteration_space.hpp"
#include "probe/finding.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using probe::Type;

// The widest element, so that a write which begins before the watched bytes is looked at too.
constexpr uint64_t kWidestElement = 16;
constexpr std::array<uint8_t, 5> kStatementKinds = {probe::kBounds, probe::kNan, probe::kInfinity,
                                                    probe::kRace, probe::kInit};
constexpr const char* kAccessChoices =
    "The access has not been made. continue makes it, and this line's later ones without stopping; skip "
    "leaves it out.";

template <class T>
T found_part(const uint64_t* words, size_t part = 0) {
  T value{};
  std::memcpy(&value, reinterpret_cast<const char*>(words) + part * sizeof(T), sizeof(T));
  return value;
}

template <class T>
std::string complex_text(const uint64_t* words) {
  const std::string imaginary = python_float(found_part<T>(words, 1));
  return fmt::format("({}{}{}j)", python_float(found_part<T>(words)), imaginary[0] == '-' ? "" : "+",
                     imaginary);
}

std::string found_text(const probe::Finding& finding, const uint64_t* words) {
  const int unused_bits = 64 - 8 * std::clamp<int>(finding.element_bytes, 1, 8);
  switch (finding.type) {
    case Type::kBool:
      return found_part<uint8_t>(words) != 0 ? "True" : "False";
    case Type::kFloat32:
      return python_float(found_part<float>(words));
    case Type::kFloat64:
      return python_float(found_part<double>(words));
    case Type::kComplex64:
      return complex_text<float>(words);
    case Type::kComplex128:
      return complex_text<double>(words);
    case Type::kInt8:
    case Type::kInt16:
    case Type::kInt32:
    case Type::kInt64:
      return std::to_string(static_cast<int64_t>(words[0] << unused_bits) >> unused_bits);
    default:
      return std::to_string(words[0]);
  }
}

bool is_watching(const Breakpoint& breakpoint, uint64_t rank) {
  return breakpoint.watched && breakpoint.enabled && breakpoint.applies_to(rank);
}

std::string finding_headline(const char* event, const Frame& place, const std::string& detail) {
  return fmt::format("{} at {}: {}", event, short_place(place), detail);
}

std::vector<int64_t> found_axes(const probe::Finding& finding, const int64_t* words) {
  return {words, words + std::min<uint32_t>(finding.rank, probe::kMaxRank)};
}

}  // namespace

Findings::Findings(SharedState& shared, const ProbeTables& tables,
                   const std::shared_ptr<const EvaluationContext>& context, const launches::Launch& launch,
                   std::vector<std::string> names)
    : shared_(shared),
      tables_(tables),
      context_(context),
      launch_(launch),
      names_(std::move(names)),
      kinds_at_start_(tables.is_checked ? shared.settings.checks.kinds_for(names_) : 0) {}

void Findings::report_again() {
  shared_.settings.checks.reported.erase(latest_key_);
}

void Findings::account(uint64_t launches, uint64_t bad_accesses, const std::string& lapse) {
  Coverage& coverage = shared_.coverage;
  coverage.note_unshown(bad_accesses - std::min(bad_accesses, bad_accesses_shown_));
  if (kinds_at_start_ == 0 || launches == 0) return;
  lapse.empty() ? coverage.note_checked(names_, launches) : coverage.note_missed(names_, lapse, launches);
}

std::string Findings::key_of(uint8_t kind, const std::string& file, int line) const {
  return fmt::format("{} {} {}:{}", context_->target->family(), name_of_finding(kind), file, line);
}

void Findings::arm(probe::CheckOrders& orders) {
  orders = {};
  if (!tables_.is_checked) return;
  const CheckSettings& settings = shared_.settings.checks;
  orders.kinds = settings.kinds_for(names_);
  for (size_t site = 0; !settings.reported.empty() && site < tables_.sites.size(); ++site) {
    const probes::Site& each = tables_.sites[site];
    for (const uint8_t kind : kStatementKinds) {
      if (settings.reported.contains(key_of(kind, tables_.functions.at(each.function).file, each.line)))
        orders.muted[site] |= kind;
    }
  }
  arm_watchpoints(orders);
}

void Findings::arm_watchpoints(probe::CheckOrders& orders) {
  uint64_t low = ~uint64_t{0};
  uint64_t high = 0;
  for (auto& [id, breakpoint] : shared_.breakpoints.all()) {
    if (!is_watching(breakpoint, context_->target->rank()) || orders.watch_count == probe::kMaxWatches)
      continue;
    Watched& watched = *breakpoint.watched;
    orders.watches[orders.watch_count++] = watched.orders();
    orders.ask = orders.ask || breakpoint.ignore > 0 || !breakpoint.condition.empty();
    low = std::min(low, watched.low() - std::min(watched.low(), kWidestElement));
    high = std::max(high, watched.high());
    if (watched.space == MemorySpace::kHost && launch_.device != Device::kCpu &&
        !std::exchange(watched.warned_of_copy, true)) {
      shared_.console.notice(fmt::format(
          "Watchpoint {} is on host memory. If {} works on a copy of it on the GPU, its writes are "
          "not seen: watch the kernel's own view, from a kernel prompt.",
          id, launch_.kernel));
    }
  }
  if (orders.watch_count == 0) return;
  orders.alert = probe::kAlertToWatches;
  orders.watched_low = low;
  orders.watched_bytes = high - low;
}

std::vector<Breakpoint*> Findings::watchpoints_of(const probe::Finding& write) const {
  std::vector<Breakpoint*> hit;
  for (auto& entry : shared_.breakpoints.all()) {
    Breakpoint& each = entry.second;
    if (!is_watching(each, context_->target->rank())) continue;
    const probe::Watch watch = each.watched->orders();
    if (probe::touches(watch, write.address, write.element_bytes)) hit.push_back(&each);
  }
  return hit;
}

std::string Findings::subject_of(const probe::Finding& finding) const {
  if (tables_.gated) return tile_subject(*tables_.gated, finding);
  const probes::Check& check = tables_.checks.at(finding.check);
  return name_element(check.name, found_axes(finding, finding.index), check.chained == true);
}

Finding Findings::describe_write(const probe::Finding& write, const Watched& watched,
                                 const Frame& place) const {
  const std::string element = watched.element_at(write.address);
  const std::string change =
      fmt::format("{} {} -> {}", element, found_text(write, write.old_value), found_text(write, write.value));
  Finding finding{
      write.kind, finding_headline("Watchpoint hit", shared_.generated.as_users(place), change), {}};
  if (const std::string subject = subject_of(write); subject != element)
    finding.notes.push_back(fmt::format("To the kernel it is {}.", subject));
  if (write.element_bytes != watched.element_bytes) {
    finding.notes.push_back(
        fmt::format("The values are those of the view that wrote, whose elements have {}.",
                    counted(write.element_bytes, "byte")));
  }
  return finding;
}

Finding Findings::describe_failure(const probe::Finding& failure, const Frame& standing) {
  const Frame blamed = failure.blamed != 0 ? tables_.place_of(failure.blamed - 1) : standing;
  const Frame place = shared_.generated.as_users(blamed);
  latest_key_ = key_of(failure.kind, blamed.file, blamed.line);
  shared_.settings.checks.reported.insert(latest_key_);
  shared_.coverage.note_finding();
  Finding finding{failure.kind, "", {}};
  if (failure.kind == probe::kBounds) ++bad_accesses_shown_;
  if (tables_.gated && failure.kind != probe::kNan && failure.kind != probe::kInfinity) {
    finding = describe_tile_access(*tables_.gated, failure, place, [&](const std::string& expression) {
      return evaluate(expression, place);
    });
    if (finding.can_be_skipped) finding.notes.emplace_back(kAccessChoices);
    return finding;
  }
  if (failure.kind == probe::kBounds) {
    finding.can_be_skipped = failure.rank != 0;
    describe_bounds(failure, place, finding);
    return finding;
  }
  const bool is_number = failure.kind == probe::kNan || failure.kind == probe::kInfinity;
  return is_number ? describe_number(failure, place, standing) : describe_shadowed(failure, standing);
}

Finding Findings::describe_shadowed(const probe::Finding& failure, const Frame& standing) const {
  if (failure.kind == probe::kInit) {
    const std::string allocated(failure.allocated, strnlen(failure.allocated, probe::kPlaceBytes));
    return describe_unwritten(
        subject_of(failure), failure.blamed != 0 ? tables_.place_of(failure.blamed - 1) : standing,
        allocated.empty() ? short_place(tables_.place_of(failure.rival.site)) : allocated);
  }
  IterationSpace iterations(launch_.policy);
  iterations.set_team_size(probe::kMaxMembers);
  const auto access = [&](const probe::Rival& each) {
    const std::string who =
        (iterations.is_threads() ? "thread " : "iteration ") + iterations.name(each.iteration);
    return RaceAccess{each.touch, who, tables_.place_of(each.site)};
  };
  return describe_race(subject_of(failure), access(failure.own), access(failure.rival), failure.rival.apart);
}

Finding Findings::describe_number(const probe::Finding& failure, const Frame& place,
                                  const Frame& standing) const {
  Finding finding{failure.kind, "", {}};
  const probes::TileCheck* const tile = tables_.gated ? &tile_check(*tables_.gated, failure.check) : nullptr;
  const std::string verb =
      tile != nullptr ? tile->verb.value_or("became") : tables_.checks.at(failure.check).verb;
  const std::string subject = subject_of(failure);
  const std::string value = found_text(failure, failure.value);
  const std::string detail = failure.loaded ? fmt::format("loaded {} from {}", value, subject)
                                            : fmt::format("{} {} {}", subject, verb, value);
  const bool is_nan = failure.kind == probe::kNan;
  finding.headline = finding_headline(is_nan ? "NaN check failed" : "Inf check failed", place, detail);
  if (const auto note = tile_element_note(failure); note && tile != nullptr && !tile->name)
    finding.notes.push_back(*note);
  if (failure.blamed != 0) {
    finding.notes.push_back(fmt::format("It has gone into the store at {}, where the kernel has stopped.",
                                        short_place(standing)));
  } else if (failure.loaded) {
    finding.notes.emplace_back("It was there before this statement, which has not run yet.");
  }
  finding.notes.push_back(fmt::format("After continue, {} from line {} is not reported again.",
                                      is_nan ? "a NaN" : "an infinity", place.line));
  return finding;
}

void Findings::describe_bounds(const probe::Finding& failure, const Frame& place, Finding& finding) {
  const probes::Check& check = tables_.checks.at(failure.check);
  if (check.reach) {
    finding.headline =
        finding_headline("Bounds check failed", place, traced_overreach(check, failure, finding.notes));
    finding.notes.emplace_back(kAccessChoices);
    return;
  }
  const std::string& name = check.name;
  const bool is_part = failure.rank == 0;
  const std::vector<int64_t> index = found_axes(failure, failure.index);
  const std::vector<int64_t> extent = found_axes(failure, failure.extent);
  if (!is_part &&
      std::ranges::equal(index, extent, [](int64_t at, int64_t end) { return at >= 0 && at < end; })) {
    const std::string detail = fmt::format("{} is between the elements of {}", subject_of(failure), name);
    finding.headline = finding_headline("Bounds check failed", place, detail);
    finding.notes = {
        "PyKokkos ignores the strides of an array that is not contiguous. Pass a contiguous copy.",
        kAccessChoices};
    return;
  }
  size_t bad = 0;
  while (bad + 1 < index.size() && index[bad] >= 0 && index[bad] < extent[bad]) ++bad;
  const size_t axis = is_part ? failure.part_axis : bad;
  const std::string outside = fmt::format("{} is outside dimension {} of {} ({})", failure.index[bad], axis,
                                          name, counted(failure.extent[bad], "element"));
  const std::string size = extent.size() == 1 ? counted(extent[0], "element")
                                              : fmt::format("{} elements", fmt::join(extent, " x "));
  finding.headline =
      finding_headline("Bounds check failed", place,
                       is_part ? "the subview's index " + outside
                               : fmt::format("{} is outside {} ({})",
                                             name_element(name, index, check.chained == true), name, size));
  if (index.size() > 1) finding.notes.push_back("Index " + outside + ".");

  const auto product =
      check.products && axis < check.products->size() ? (*check.products)[axis] : std::nullopt;
  if (const auto wrap = product ? explain_wrap(*product, failure.index[bad], place) : std::nullopt) {
    finding.notes.push_back(*wrap);
  } else if (failure.index[bad] < 0 && failure.index[bad] >= -failure.extent[bad]) {
    finding.notes.emplace_back("In a kernel a negative index does not count from the end.");
  }
  finding.notes.emplace_back(
      is_part ? "continue takes the subview all the same, and this line is not reported again."
              : kAccessChoices);
}

// With Python's integers, which do not wrap.
std::string Findings::evaluate(const std::string& expression, const Frame& place) {
  evaluator::Scope scope = place.scope;
  scope.arithmetic.reset();
  try {
    return shared_.evaluator.ask(evaluator::Evaluate{expression, {scope}}, context_)
        .results.at(0)
        .text.value_or("None");
  } catch (const Error&) {
    return "None";  // The finding stands without it.
  }
}

// If Python's integers give another index with the same low 32 bits, the kernel's
// arithmetic has wrapped.
std::optional<std::string> Findings::explain_wrap(const std::string& product, int64_t index,
                                                  const Frame& place) {
  const std::string exact = evaluate(
      fmt::format(
          "(lambda exact: int(exact) if exact != {0} and (exact - ({0})) % 2**32 == 0 else None)({1})", index,
          product),
      place);
  if (exact == "None") return std::nullopt;
  return fmt::format("A 32-bit product has wrapped: {} is {}, but became {}. Compute it in pk.int64.",
                     product, exact, index);
}

std::optional<orders::Checks> checks_for_agent(SharedState& shared, uint64_t rank) {
  const CheckSettings& settings = shared.settings.checks;
  orders::Checks checks{.on = settings.kinds != 0, .kinds = settings.chosen(), .kernels = settings.kernels};
  for (const auto& [id, breakpoint] : shared.breakpoints.all()) {
    if (!is_watching(breakpoint, rank)) continue;
    checks.watches.emplace_back(breakpoint.watched->low(), breakpoint.watched->high());
    checks.watch_ids.push_back(id);
  }
  if (checks.on) shared.coverage.note_settings(settings);
  return checks.on || !checks.watches.empty() ? std::optional(checks) : std::nullopt;
}

void end_watchpoint(SharedState& shared, int id) {
  if (const Breakpoint* const watchpoint = shared.breakpoints.find(id)) {
    shared.console.line(fmt::format("Deleted {}, as its array has been freed", watchpoint->title()));
    shared.breakpoints.remove(id);
  }
}

void forget_findings(SharedState& shared) {
  shared.settings.checks.reported.clear();
  shared.coverage = {};
  std::erase_if(shared.breakpoints.all(), [&](const auto& entry) {
    if (!entry.second.watched) return false;
    shared.console.line(fmt::format("Deleted {}, as its memory is gone", entry.second.title()));
    return true;
  });
}

}  // namespace pkdb
