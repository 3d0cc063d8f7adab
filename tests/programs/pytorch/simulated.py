"""Has Inductor take the CPU's tensors for a GPU's, and run the kernels that it writes on the simulated GPU.

All of Inductor is real, its workers, caches and autotuner too, but for the C++ end of its static launcher.
On a real GPU this changes nothing.
"""
import contextlib
import ctypes
import itertools
import os

DEVICE = "cpu" if "simulated-gpu" in os.environ.get("TRITON_LIBCUDA_PATH", "") else "cuda"

if DEVICE == "cpu":
    os.environ["TORCHINDUCTOR_WORKER_START"] = "fork"  # so that the workers have what follows
    import torch
    import triton
    from torch.utils import _triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia import driver

    class Driver(driver.CudaDriver):
        def __init__(self):
            self.utils, self.launcher_cls = driver.CudaUtils(), driver.CudaLauncher

        def get_current_device(self):
            return 0

        def get_current_stream(self, device):
            return 0

        def get_current_target(self):
            return GPUTarget("cuda", 90, 32)

    class Device:
        current_device = get_raw_stream = exchange_device = maybe_exchange_device = staticmethod(lambda *_: 0)

    TYPES = {"O": ctypes.c_void_p, "i": ctypes.c_int32, "l": ctypes.c_int64, "f": ctypes.c_float}

    class StaticLauncher:
        cuda = ctypes.CDLL("libcuda.so.1")

        def _load_kernel(self, path, name, shared, device):
            module, function = ctypes.c_void_p(), ctypes.c_void_p()
            with open(path, "rb") as cubin:
                self.cuda.cuModuleLoadData(ctypes.byref(module), cubin.read())
            self.cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode())
            loaded = function.value, 32, 0
            return (module.value, *loaded) if hasattr(static.StaticallyLaunchedCudaKernel, "close") else loaded

        def _unload_kernel(self, module):
            pass

        def _launch_kernel(self, function, x, y, z, warps, shared, kinds, arguments, stream):
            numbers = (each.data_ptr() if torch.is_tensor(each) else each for each in arguments)
            values = [TYPES[kind](number) for kind, number in zip(kinds, numbers, strict=True)]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            self.cuda.cuLaunchKernel(ctypes.c_void_p(function), x, y, z, 32 * warps, 1, 1, shared, None, pointers)

    def fast_launcher(function, warps, shared, kinds, scratch):
        def launch(x, y, z, stream, *arguments):
            fast_launches.append(function)
            StaticLauncher()._launch_kernel(function, x, y, z, warps, shared, kinds + "O" * scratch, arguments + (None,) * scratch, stream)

        return launch

    def benchmark(fn, **_):
        for _ in range(3):
            fn()
        return next(times)

    fast_launches, times = [], itertools.count(1)  # So the first configuration wins.
    triton.runtime.driver.set_active(Driver())
    driver.CudaDriver.is_active = staticmethod(lambda: True)
    _triton.has_triton = lambda *_, **__: True

    from torch._dynamo.device_interface import CpuInterface
    from torch._inductor import config
    from torch._inductor.runtime import hints, static_triton_launcher as static, triton_helpers, triton_heuristics

    config.cpu_backend = "triton"
    CpuInterface.raise_if_triton_unavailable = staticmethod(lambda *_: None)
    config.cpp.vec_isa_ok = False  # which saves compiling C++ to find out
    properties = hints.DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)
    hints.DeviceProperties.create = staticmethod(lambda device: properties)
    triton_helpers.set_driver_to_cpu = triton_helpers.set_driver_to_gpu = lambda: None
    triton_heuristics.CachingAutotuner.get_device_interface = lambda self: Device
    triton_heuristics.benchmarker.benchmark = benchmark
    static.StaticallyLaunchedCudaKernel.C_impl = StaticLauncher()
    torch._C._FastCudaLauncher = fast_launcher
