#include "engine/checks/tile_findings.hpp"

#include <fmt/ranges.h>

#include "engine/checks/shadow_findings.hpp"
#include "engine/checks/watched.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace pkdb {
namespace {

using probe::Type;

// One part of the evidence.
struct Exhibit {
  Type type = Type::kOpaque;
  size_t element_bytes = 0;
  std::string bytes;

  uint64_t at(size_t element) const {
    uint64_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), element_bytes, element * element_bytes);
    return word;
  }
};

Exhibit exhibit_of(const std::string& dtype) {
  if (dtype == "bool") return {Type::kBool, 1};
  if (dtype == "float32") return {Type::kFloat32, 4};
  return {dtype == "float64" ? Type::kFloat64 : dtype == "uint64" ? Type::kUint64 : Type::kInt64, 8};
}

std::vector<int64_t> tile_index(const probe::Finding& finding) {
  return {finding.index, finding.index + finding.rank};
}

// The argument that the address belongs to: the nearest of those that the pointer may have come from.
std::optional<Watched> owner_of(const probes::GatedProbes& gated, const probe::Finding& finding) {
  const std::optional<uint64_t> origin = tile_check(gated, finding.check).origin;
  std::optional<Watched> nearest;
  const auto distance = [&](const Watched& each) {
    return finding.address < each.low()     ? each.low() - finding.address
           : finding.address >= each.high() ? finding.address - each.high() + 1
                                            : 0;
  };
  for (const probes::PointerArgument& each : gated.arrays) {
    if (each.array.is_null() || (origin && each.group != gated.arrays.at(*origin).group)) continue;
    const auto array = each.array.get<values::MeasuredArray>();
    const StridedMemory memory{array.address, array.shape, array.strides};
    const Watched whole{.array_name = each.name,
                        .element_bytes = static_cast<uint32_t>(array.element_bytes),
                        .array = memory,
                        .elements = memory};
    if (!nearest || distance(whole) < distance(*nearest)) nearest = whole;
  }
  if (nearest && !origin && distance(*nearest) != 0) return std::nullopt;
  return nearest;
}

// In elements.
int64_t offset_in(const Watched& owner, const probe::Finding& finding) {
  return static_cast<int64_t>(finding.address - owner.array.address) / owner.element_bytes;
}

// "index 128 is outside places (128 rows)". The evidence has the index as its value, and the limit as its old
// one.
std::string failed_assertion(const probes::GatedProbes& gated, const probe::Finding& finding) {
  const probes::TileCheck& check = tile_check(gated, finding.check);
  const std::string message = check.name.value_or("");
  if (!check.evidence.value) return "an assertion fails" + (message.empty() ? "" : ": " + message);
  const probes::PointerArgument* const array = check.origin ? &gated.arrays.at(*check.origin) : nullptr;
  std::string text = fmt::format("index {} is outside {}", static_cast<int64_t>(finding.value[0]),
                                 array != nullptr ? array->name : "its array");
  if (!check.evidence.old) return text;
  const auto limit = static_cast<int64_t>(finding.old_value[0]);
  std::vector<int64_t> shape;
  if (array != nullptr && !array->array.is_null()) shape = array->array.get<values::MeasuredArray>().shape;
  if (shape.size() == 1 && shape[0] == limit) return fmt::format("{} ({})", text, counted(limit, "element"));
  const bool is_row = !shape.empty() && shape[0] == limit && std::ranges::count(shape, limit) == 1;
  return fmt::format("{} ({})", text,
                     is_row ? counted(limit, "row") : fmt::format("{} along that dimension", limit));
}

// "table[4100] is outside table (4096 elements)"
std::string overreach(const probes::GatedProbes& gated, const probe::Finding& finding) {
  if (const probes::TileCheck& check = tile_check(gated, finding.check); check.buffers) {
    return fmt::format("{0}[{1}] is outside {0} ({2})", check.name.value_or("shared memory"),
                       static_cast<int64_t>(finding.value[0]), counted(*check.buffers, "buffer"));
  }
  if (tile_check(gated, finding.check).verb == "asserted") return failed_assertion(gated, finding);
  const std::optional<Watched> owner = owner_of(gated, finding);
  if (!owner) return fmt::format("{:#x} is outside every argument", finding.address);
  const std::vector<int64_t>& shape = owner->array.shape;
  const int64_t offset = offset_in(*owner, finding);
  const bool is_empty = std::ranges::count(shape, 0) != 0;
  if (!is_empty && finding.address >= owner->low() &&
      finding.address + finding.element_bytes <= owner->high())
    return fmt::format("{0}[{1}] is between the elements of {0}", owner->array_name, offset);
  return fmt::format("{0}[{1}] is outside {0} ({2})", owner->array_name, offset,
                     shape.size() > 1 ? fmt::format("{} elements", fmt::join(shape, " x "))
                                      : counted(shape.empty() ? 1 : shape[0], "element"));
}

RaceAccess race_access(const probes::Party& party) {
  constexpr std::array kTouches = {probe::Touch::kRead, probe::Touch::kUpdate, probe::Touch::kAtomic};
  return {
      kTouches.at(static_cast<size_t>(party.access)), party.who, {.file = party.file, .line = party.line}};
}

// Within a program the element goes by its offset, as the kernel has computed it.
Finding describe_tile_race(const probes::GatedProbes& gated, const probe::Finding& failure,
                           const Frame& place) {
  const probes::Race& race = tile_check(gated, failure.check).race.value();
  const std::string element = tile_subject(gated, failure);
  const std::optional<Watched> owner = owner_of(gated, failure);
  const std::string subject = race.is_within && owner
                                  ? fmt::format("{}[{}]", owner->array_name, offset_in(*owner, failure))
                                  : element;
  RaceAccess here = race_access(race.here);
  here.place = place;
  Finding finding = describe_race(subject, here, race_access(race.there),
                                  race.is_within ? probe::Apart::kThreads : probe::Apart::kIterations);
  finding.notes = {
      fmt::format("This access is {}'s. The other is {}'s, at {}, and may come before or after it.",
                  race.here.who, race.there.who, short_place(race.there))};
  if (subject != element) finding.notes.push_back(fmt::format("{} is {}.", subject, element));
  return finding;
}

Finding describe_tile_init(const probes::GatedProbes& gated, const probe::Finding& failure,
                           const Frame& place) {
  const probes::TileCheck& check = tile_check(gated, failure.check);
  const std::string subject = tile_subject(gated, failure);
  if (!check.verb) return describe_unwritten(subject, place, check.allocated.value_or(""));
  return {failure.kind,
          fmt::format("Init check failed at {}: the mbarrier {} is used before {}\n  allocated at {}",
                      short_place(place), subject, *check.verb, check.allocated.value_or("")),
          {}};
}

std::optional<std::string> wrapped_product(const probes::TileCheck& check, const ExactEvaluator& evaluate) {
  for (const probes::Product& product : check.products.value_or(std::vector<probes::Product>())) {
    const std::string wrapped = evaluate(fmt::format(
        "(lambda np: (lambda exact: next((f'{{each}}, but became {{each.astype(np.int32)}}' for each "
        "in exact[exact != exact.astype(np.int32)]), None))(np.ravel(np.asarray({}, np.int64) * "
        "np.asarray({}, np.int64))))(__import__('numpy'))",
        product.left, product.right));
    if (wrapped == "None") continue;
    return fmt::format("A 32-bit product has wrapped: {} is {}, at {}. Compute it in tl.int64.", product.text,
                       wrapped.substr(1, wrapped.size() - 2), product.place);
  }
  return std::nullopt;
}

}  // namespace

const probes::TileCheck& tile_check(const probes::GatedProbes& gated, size_t number) {
  if (!gated.checks) fail("a variant without checks has a finding");
  return gated.checks->at(number);
}

std::vector<probe::Finding> examine_evidence(const probes::TileCheck& check, size_t number,
                                             const probe::CheckOrders& orders,
                                             const std::function<std::string(const Json&, size_t)>& read) {
  const probes::Evidence& evidence = check.evidence;
  const auto element_bytes = static_cast<uint8_t>(check.element_bytes.value_or(0));
  const std::vector<int64_t> shape = evidence.bad.value("shape", std::vector<int64_t>());
  size_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  const auto fetch = [&](const std::optional<Json>& leaf) {
    if (!leaf) return Exhibit{};
    Exhibit exhibit = exhibit_of(leaf->at("dtype"));
    exhibit.bytes = read(*leaf, count * exhibit.element_bytes);
    return exhibit;
  };
  const Exhibit bad = fetch(evidence.bad);
  const Exhibit addresses = fetch(evidence.address);
  const Exhibit values = fetch(evidence.value);
  const Exhibit old_values = fetch(evidence.old);

  const auto finding_at = [&](size_t element) {
    probe::Finding finding{.check = static_cast<uint16_t>(number),
                           .kind = finding_bit(check.kind),
                           .type = values.type,
                           .element_bytes = element_bytes,
                           .rank = static_cast<uint8_t>(std::min<size_t>(shape.size(), probe::kMaxRank)),
                           .loaded = check.loaded == true,
                           .address = addresses.at(element),
                           .value = {values.at(element)},
                           .old_value = {old_values.at(element)}};
    for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
      if (axis < finding.rank) finding.index[axis] = static_cast<int64_t>(element % shape[axis]);
    }
    return finding;
  };
  const bool is_write = check.kind == orders::CheckKind::kWatch;
  std::vector<probe::Finding> findings;
  for (uint32_t watch = 0; watch < (is_write ? orders.watch_count : 1); ++watch) {
    for (size_t element = 0; element < count; ++element) {
      if (bad.at(element) == 0) continue;
      if (is_write && !probe::touches(orders.watches[watch], addresses.at(element), element_bytes)) continue;
      findings.push_back(finding_at(element));
      break;
    }
  }
  return findings;
}

std::string tile_subject(const probes::GatedProbes& gated, const probe::Finding& finding) {
  if (const std::optional<std::string>& name = tile_check(gated, finding.check).name)
    return name_element(*name, tile_index(finding), false);
  const std::optional<Watched> owner = owner_of(gated, finding);
  const bool is_inside = owner && finding.address >= owner->low() && finding.address < owner->high();
  return is_inside ? owner->element_at(finding.address)
                   : fmt::format("the element at {:#x}", finding.address);
}

Finding describe_tile_access(const probes::GatedProbes& gated, const probe::Finding& failure,
                             const Frame& place, const ExactEvaluator& evaluate) {
  const probes::TileCheck& check = tile_check(gated, failure.check);
  if (failure.kind != probe::kBounds) {
    Finding finding = (check.race ? describe_tile_race : describe_tile_init)(gated, failure, place);
    if (const auto note = tile_element_note(failure); note && !check.name) finding.notes.push_back(*note);
    return finding;
  }
  Finding finding{failure.kind, "", {}};
  finding.headline =
      fmt::format("Bounds check failed at {}: {}", short_place(place), overreach(gated, failure));
  finding.can_be_skipped = !check.buffers;
  if (const auto note = tile_element_note(failure)) finding.notes.push_back(*note);
  if (const auto note = wrapped_product(check, evaluate)) finding.notes.push_back(*note);
  return finding;
}

std::optional<std::string> tile_element_note(const probe::Finding& finding) {
  if (finding.rank == 0) return std::nullopt;
  return fmt::format("It is element {} of the tile.", name_element("", tile_index(finding), false));
}

}  // namespace pkdb
