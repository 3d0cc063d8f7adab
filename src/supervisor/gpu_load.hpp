// Whether the machine's NVIDIA GPUs are at work, learnt from outside the program and at no cost to it.
#pragma once

namespace pkdb {

// True only if NVML says that no GPU has run a kernel, for any process, in its last sampling period.
bool gpus_known_idle();

}  // namespace pkdb
