// Launches in files. The evaluator does the work: see pkdb/live/captures and pkdb/common/capture_file.py.
#pragma once

#include "engine/kernel_stop.hpp"
#include "support/private_folder.hpp"

namespace pkdb {

// Returns what to tell the user.
std::string save_launch(SharedState& shared, KernelStop& stop, const std::string& file);

// A capture, unpacked for as long as this lasts.
class Replay {
 public:
  Replay();

  // For a capture that is to last no longer.
  std::string own_file() const { return folder_.path + "/launch.zip"; }
  // Makes `program` the capture's script, and returns whole lines that describe the launch.
  std::string prepare(Evaluator& evaluator, const std::string& file, const std::string& space,
                      Program& program) const;

 private:
  PrivateFolder folder_;
};

}  // namespace pkdb
