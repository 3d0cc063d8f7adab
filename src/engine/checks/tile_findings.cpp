#include "engine/checks/tile_findings.hpp"

#include <fmt/ranges.h>

#include "engine/checks/check_settings.hpp"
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
std::optional<Watched> owner_of(const Json& probes, const probe::Finding& finding) {
  const Json& origin = probes.at("checks").at(finding.check).at("origin");
  const Json& arrays = probes.at("arrays");
  std::optional<Watched> nearest;
  const auto distance = [&](const Watched& each) {
    return finding.address < each.low()     ? each.low() - finding.address
           : finding.address >= each.high() ? finding.address - each.high() + 1
                                            : 0;
  };
  for (const Json& each : arrays) {
    const Json& array = each.at("array");
    if (array.is_null() ||
        (origin.is_number() && each.at("group") != arrays.at(origin.get<size_t>()).at("group")))
      continue;
    const StridedMemory memory{array.at("address"), array.at("shape"), array.at("strides")};
    const Watched whole{.array_name = each.at("name"),
                        .element_bytes = array.at("element_bytes"),
                        .array = memory,
                        .elements = memory};
    if (!nearest || distance(whole) < distance(*nearest)) nearest = whole;
  }
  if (nearest && !origin.is_number() && distance(*nearest) != 0) return std::nullopt;
  return nearest;
}

}  // namespace

uint8_t kind_of_check(const Json& check) {
  for (const uint8_t kind : {probe::kBounds, probe::kNan, probe::kInfinity}) {
    if (check.at("kind") == name_of_finding(kind)) return kind;
  }
  return probe::kWrite;
}

std::vector<probe::Finding> examine_evidence(const Json& check, size_t number,
                                             const probe::CheckOrders& orders,
                                             const std::function<std::string(const Json&, size_t)>& read) {
  const Json& evidence = check.at("evidence");
  const std::vector<int64_t> shape = evidence.at("bad").value("shape", std::vector<int64_t>());
  size_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  const auto fetch = [&](const char* name) {
    if (!evidence.contains(name)) return Exhibit{};
    Exhibit exhibit = exhibit_of(evidence[name].at("dtype"));
    exhibit.bytes = read(evidence[name], count * exhibit.element_bytes);
    return exhibit;
  };
  const Exhibit bad = fetch("bad");
  const Exhibit addresses = fetch("address");
  const Exhibit values = fetch("value");
  const Exhibit old_values = fetch("old");

  const auto finding_at = [&](size_t element) {
    probe::Finding finding{.check = static_cast<uint16_t>(number),
                           .kind = kind_of_check(check),
                           .type = values.type,
                           .element_bytes = check.value<uint8_t>("element_bytes", 0),
                           .rank = static_cast<uint8_t>(std::min<size_t>(shape.size(), probe::kMaxRank)),
                           .loaded = check.value("loaded", false),
                           .address = addresses.at(element),
                           .value = {values.at(element)},
                           .old_value = {old_values.at(element)}};
    for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
      if (axis < finding.rank) finding.index[axis] = static_cast<int64_t>(element % shape[axis]);
    }
    return finding;
  };
  const bool is_write = kind_of_check(check) == probe::kWrite;
  const auto element_bytes = check.value<uint32_t>("element_bytes", 0);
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

std::string tile_subject(const Json& probes, const probe::Finding& finding) {
  const Json& check = probes.at("checks").at(finding.check);
  if (check.contains("name")) return name_element(check["name"], tile_index(finding), false);
  const std::optional<Watched> owner = owner_of(probes, finding);
  const bool is_inside = owner && finding.address >= owner->low() && finding.address < owner->high();
  return is_inside ? owner->element_at(finding.address)
                   : fmt::format("the element at {:#x}", finding.address);
}

std::string tile_overreach(const Json& probes, const probe::Finding& finding) {
  const std::optional<Watched> owner = owner_of(probes, finding);
  if (!owner) return fmt::format("{:#x} is outside every argument", finding.address);
  const std::vector<int64_t>& shape = owner->array.shape;
  const int64_t offset = static_cast<int64_t>(finding.address - owner->array.address) / owner->element_bytes;
  return fmt::format("{0}[{1}] is outside {0} ({2})", owner->array_name, offset,
                     shape.size() > 1 ? fmt::format("{} elements", fmt::join(shape, " x "))
                                      : counted(shape.empty() ? 1 : shape[0], "element"));
}

std::optional<std::string> tile_element_note(const probe::Finding& finding) {
  if (finding.rank == 0) return std::nullopt;
  return fmt::format("It is element {} of the tile.", name_element("", tile_index(finding), false));
}

}  // namespace pkdb
