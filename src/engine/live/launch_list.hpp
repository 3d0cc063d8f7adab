// The table that `launches` prints.
#pragma once

#include <string>

#include "protocol/launches.hpp"

namespace pkdb {

// `launches` are the ring's, newest first; the table ends with the newest. Whole lines.
std::string list_launches(const std::vector<launches::RecordedLaunch>& launches);

}  // namespace pkdb
