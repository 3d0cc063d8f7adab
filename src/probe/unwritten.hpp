// How the init check tells an element that nothing has written.
//
// Memory that starts with no defined contents is filled with a mark, and whoever writes an element takes the
// mark off: a kernel, a framework, a copy or a library that pkdb has never heard of. So a write costs
// nothing, and no shadow memory is needed. As a float of any width the mark is a NaN that no arithmetic
// makes, and as a bool it is neither value. A 32-bit integer can equal it by chance. Narrower ones often
// would, and are not followed.
#pragma once

#include <cstdint>

namespace pkdb::probe {

// By the bytes of an element, or of each part of a complex one.
template <int kBytes>
constexpr uint64_t kUnwritten = kBytes == 8   ? 0x7FF4A5C37FA4A5C3
                                : kBytes == 4 ? 0x7FA4A5C3
                                : kBytes == 2 ? 0x7FA5
                                              : 0xA5;

}  // namespace pkdb::probe
