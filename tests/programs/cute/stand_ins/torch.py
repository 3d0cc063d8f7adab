"""As much of PyTorch as the examples use, for the simulated GPU."""
import contextlib
import sys

import numpy as np
import simulated

# TVM-FFI must not take this for PyTorch.
_self, sys.modules["torch"] = sys.modules["torch"], None
with contextlib.suppress(ImportError):
    import tvm_ffi
sys.modules["torch"] = _self

float32, int32, int64 = np.float32, np.int32, np.int64


def tensor(values, dtype=float32, device=None):
    return simulated.Tensor(np.array(values, dtype))


def zeros(*shape, dtype=float32, device=None):
    return simulated.Tensor(np.zeros(shape, dtype))
