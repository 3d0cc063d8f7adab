// pkdb's own exit statuses. Any other is the program's.
#pragma once

namespace pkdb {

inline constexpr int kExitUsage = 2;
inline constexpr int kExitFault = 70;
inline constexpr int kExitHang = 124;

}  // namespace pkdb
