"""Tensors and streams: PyTorch's on a GPU, and little ones of our own on the simulated GPU.

There Triton still uses its own launcher and driver module. Only what it would ask of PyTorch is replaced.
"""
import contextlib
import importlib
import os
import sys
import threading
import types

import numpy as np
import triton

if "simulated-gpu" in os.environ.get("TRITON_LIBCUDA_PATH", ""):
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia import driver

    RESIDENT_BLOCKS = 2
    _current = threading.local()

    class Tensor:
        def __init__(self, array):
            self.array, self.dtype, self.shape = array, array.dtype, array.shape
            # The interface has no names for bfloat16 and fp8.
            named = array if array.dtype.type.__module__ == "numpy" else array.view(f"u{array.itemsize}")
            self.__cuda_array_interface__ = named.__array_interface__

        def data_ptr(self):
            return self.array.ctypes.data

        def stride(self):
            return tuple(each // self.array.itemsize for each in self.array.strides)

        def __getitem__(self, key):
            return Tensor(self.array[key])

        def __mul__(self, number):
            return Tensor(self.array * number)

        def __truediv__(self, number):
            return Tensor(self.array / number)

        def clone(self):
            return Tensor(self.array.copy())

        def copy_(self, other):
            self.array[...] = other.array

        def zero_(self):
            self.array[...] = 0

        def reshape(self, *shape):
            return Tensor(self.array.reshape(shape))

        def sum(self):
            return self.array.sum()

        def softmax(self, axis):
            e = np.exp(self.array - self.array.max(axis, keepdims=True))
            return Tensor(e / e.sum(axis, keepdims=True))

    # As much of PyTorch as the examples use.
    torch = types.SimpleNamespace(
        float32=np.float32,
        int32=np.int32,
        ones=lambda *shape, device: Tensor(np.ones(shape, np.float32)),
        zeros=lambda *shape, device: Tensor(np.zeros(shape, np.float32)),
        arange=lambda count, device, dtype: Tensor(np.arange(count, dtype=dtype)),
        tensor=lambda values, device, dtype: Tensor(np.array(values, dtype)),
        empty=lambda *shape, device: Tensor(np.empty(shape, np.float32)),
        empty_like=lambda other: Tensor(np.empty_like(other.array)),
        allclose=lambda one, other: np.allclose(one.array, other.array),
    )

    class Driver(driver.CudaDriver):
        def __init__(self):
            self.utils, self.launcher_cls = driver.CudaUtils(), driver.CudaLauncher

        def get_current_device(self):
            return 0

        def get_current_stream(self, device):
            return getattr(_current, "stream", 0)

        def get_current_target(self):
            return GPUTarget("cuda", 90, 32)

        def get_benchmarker(self):
            trials = iter(range(1000, 0, -1))  # so the last configuration wins
            return lambda call, quantiles: (call(), [next(trials)] * 3)[1]

    triton.runtime.driver.set_active(Driver())

    def tensor(array):
        return Tensor(np.array(array))

    def host(values):
        return values.array.copy()

    def empty(shape, dtype):
        return Tensor(np.empty(shape, dtype))

    @contextlib.contextmanager
    def stream(number=3):
        _current.stream = number
        yield
        _current.stream = 0

    def capture():
        return stream(0xCA)

    class Graph:
        def __init__(self):
            sys.path.insert(0, os.path.join(os.path.dirname(__file__), "stand_ins"))
            self._graph = importlib.import_module("torch.cuda.graphs").CUDAGraph()
            self.replay = self._graph.replay

        @contextlib.contextmanager
        def capture(self):
            self._graph.capture_begin()
            with capture():
                yield
            self._graph.capture_end()

else:
    import torch

    RESIDENT_BLOCKS = 16 * torch.cuda.get_device_properties(0).multi_processor_count

    def tensor(array):
        bits = torch.from_numpy(np.ascontiguousarray(array).view(np.uint8)).cuda()
        return bits.view(getattr(torch, array.dtype.name))

    def host(values):
        torch.cuda.synchronize()
        return values.cpu().numpy()

    def empty(shape, dtype):
        return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device="cuda")

    def stream():
        torch.cuda.synchronize()
        return torch.cuda.stream(torch.cuda.Stream())

    def capture():
        return torch.cuda.graph(torch.cuda.CUDAGraph())

    class Graph(torch.cuda.CUDAGraph):
        def capture(self):
            return torch.cuda.graph(self)
