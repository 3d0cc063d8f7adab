// Everything that a translated kernel needs. The compiler that reads it decides where the kernel runs.
#pragma once

#include "compiler/runtime/atomic.hpp"

#ifdef PKRT_GPU
#include "compiler/runtime/device.hpp"
#else
#include "compiler/runtime/host.hpp"
#endif
