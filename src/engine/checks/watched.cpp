#include "engine/checks/watched.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "probe/layout.hpp"
#include "support/error.hpp"

namespace pkdb {
namespace {

// The dimensions along which the address changes, the longest step first.
std::vector<size_t> moving_axes(const StridedMemory& memory) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < memory.shape.size(); ++axis) {
    if (memory.shape[axis] > 1 && memory.strides[axis] != 0) axes.push_back(axis);
  }
  std::stable_sort(axes.begin(), axes.end(), [&](size_t one, size_t other) {
    return std::abs(memory.strides[one]) > std::abs(memory.strides[other]);
  });
  return axes;
}

// The address of the lowest element, or of the highest.
uint64_t outermost_element(const StridedMemory& memory, bool highest) {
  uint64_t address = memory.address;
  for (const size_t axis : moving_axes(memory)) {
    if ((memory.strides[axis] > 0) == highest) address += (memory.shape[axis] - 1) * memory.strides[axis];
  }
  return address;
}

}  // namespace

std::string name_element(const std::string& array, const std::vector<int64_t>& index, bool chained) {
  return index.empty() ? array : fmt::format("{}[{}]", array, fmt::join(index, chained ? "][" : ", "));
}

Watched Watched::from(const evaluator::Located& located) {
  Watched watched{located.text,          located.name,  located.chained, located.space,
                  located.element_bytes, located.array, located.elements};
  if (moving_axes(watched.elements).size() > probe::kMaxRank) {
    fail("A watchpoint can span {} dimensions at most", probe::kMaxRank);
  }
  return watched;
}

uint64_t Watched::low() const {
  return outermost_element(elements, false);
}

uint64_t Watched::high() const {
  return outermost_element(elements, true) + element_bytes;
}

probe::Watch Watched::orders() const {
  probe::Watch watch{};
  watch.low = low();
  watch.element_bytes = element_bytes;
  for (const size_t axis : moving_axes(elements)) {
    watch.extent[watch.rank] = elements.shape[axis];
    watch.stride[watch.rank++] = std::abs(elements.strides[axis]);
  }
  return watch;
}

std::string Watched::element_at(uint64_t address) const {
  auto offset = static_cast<int64_t>(std::max(address, low()) - outermost_element(array, false));
  std::vector<int64_t> index(array.shape.size());
  for (const size_t axis : moving_axes(array)) {
    const int64_t last = array.shape[axis] - 1;
    const int64_t steps = std::min(offset / std::abs(array.strides[axis]), last);
    offset -= steps * std::abs(array.strides[axis]);
    index[axis] = array.strides[axis] > 0 ? steps : last - steps;
  }
  return name_element(array_name, index, chained);
}

}  // namespace pkdb
