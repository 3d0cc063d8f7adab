"""A Triton driver for machines with no GPU. Triton binds, compiles and launches as usual; nothing runs."""
import time
import numpy as np
import triton
from triton.backends.compiler import GPUTarget

launched = []


class Tensor(np.ndarray):
    def data_ptr(self):
        return self.__array_interface__["data"][0]


def zeros(*shape):
    return np.zeros(shape, np.float32).view(Tensor)


class Launcher:
    def __init__(self, source, metadata):
        self.name = metadata.name

    def __call__(self, x, y, z, stream, function, *rest):
        if x < 0:
            raise ValueError("refused")
        launched.append(self.name)


class Utilities:
    def get_device_properties(self, device):
        return {"max_shared_mem": 232448}

    def load_binary(self, name, cubin, shared, device):
        return 1, 1, 32, 0, 1024

    def unload_module(self, module):
        pass


class Driver:
    launcher_cls = Launcher
    utils = Utilities()

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_benchmarker(self):
        def bench(call, quantiles):
            call()
            return [time.monotonic()] * 3  # so the first configuration wins

        return bench


triton.runtime.driver.set_active(Driver())
