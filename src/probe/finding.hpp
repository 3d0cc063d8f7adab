// Whether what a check has found is a reason to stop. The engine matches watchpoints with the same code.
#pragma once

#include "probe/layout.hpp"

#if defined(__CUDACC__) || defined(__HIPCC__)
#define PKDB_EVERYWHERE __host__ __device__ inline
#else
#define PKDB_EVERYWHERE inline
#endif

namespace pkdb::probe {

// Whether any of these bytes belongs to a watched element. Byte by byte, because the view that writes may
// have wider elements than the one that is watched.
PKDB_EVERYWHERE bool touches(const volatile Watch& watch, uint64_t address, uint32_t bytes) {
  for (uint64_t byte = address; byte < address + bytes; ++byte) {
    if (byte < watch.low) continue;
    uint64_t offset = byte - watch.low;
    for (uint32_t axis = 0; axis < watch.rank; ++axis) {
      const uint64_t stride = watch.stride[axis];
      const uint64_t steps = stride != 0 ? offset / stride : 0;  // The engine may be writing it.
      offset -= (steps < watch.extent[axis] ? steps : watch.extent[axis] - 1) * stride;
    }
    if (offset < watch.element_bytes) return true;
  }
  return false;
}

PKDB_EVERYWHERE bool is_watched(const volatile CheckOrders& orders, uint64_t address, uint32_t bytes) {
  for (uint32_t i = 0; i < orders.watch_count && i < kMaxWatches; ++i) {
    if (touches(orders.watches[i], address, bytes)) return true;
  }
  return false;
}

PKDB_EVERYWHERE bool is_wanted(const volatile CheckOrders& orders, uint8_t kind, uint32_t site) {
  return (orders.kinds & kind & ~orders.muted[site % kMaxSites]) != 0;
}

PKDB_EVERYWHERE bool is_wanted(const volatile CheckOrders& orders, const Finding& finding, uint32_t site) {
  if (finding.kind == kWrite) return is_watched(orders, finding.address, finding.element_bytes);
  return is_wanted(orders, finding.kind, finding.blamed != 0 ? finding.blamed - 1 : site);
}

}  // namespace pkdb::probe
