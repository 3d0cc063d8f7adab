"""A CUDA device for Warp on tests/simulated_gpu. Warp compiles for it as for any other, with NVRTC.

Warp's own library needs a real driver, so the few calls of a launch go to the simulator from here.
"""
import copy
import ctypes
import functools
import os
from types import SimpleNamespace

import warp as wp
from warp._src import context


def made_by(function, *arguments):
    handle = ctypes.c_void_p()
    function(ctypes.byref(handle), *arguments)
    return handle.value


def load(_context, path):
    with open(path, "rb") as file:
        text = file.read()
    return made_by(driver.cuModuleLoadData, text[text.index(b".version") :])


def launch(_context, entry, size, _most, block, _strides, _cluster, shared, addresses, _stream, _record):
    return driver.cuLaunchKernel(ctypes.c_void_p(entry), -(-size // block), 1, 1, block, 1, 1, shared, None, addresses, None)


def copy_bytes(_context, target, source, size, _stream):
    return bool(ctypes.memmove(target, source, size))


def load_library(runtime, path, plain=context.Runtime.load_dll):
    library = plain(runtime, path)
    if path.endswith("warp.so"):
        for name, function in {
            "load_module": load,
            "get_kernel": lambda _context, module, name: made_by(driver.cuModuleGetFunction, ctypes.c_void_p(module), name),
            "launch_kernel": launch,
            **dict.fromkeys(["configure_kernel_shared_memory", "unload_module", "context_synchronize"], lambda *_: True),
            **dict.fromkeys(["context_set_stream", "context_push_current", "context_pop_current", "stream_is_capturing"], lambda *_: False),
        }.items():
            setattr(library, f"wp_cuda_{name}", functools.partial(function))
        for name in ("h2d", "d2h", "d2d"):
            setattr(library, f"wp_memcpy_{name}", functools.partial(copy_bytes))
    return library


context.Runtime.load_dll = load_library
wp.init()
driver = ctypes.CDLL(os.environ["SIMULATED_DRIVER"])  # only now, or Warp would take it for a real one
device = copy.copy(wp.get_device("cpu"))
vars(device).update(alias="cuda:0", ordinal=0, arch=90, _context=1, max_shared_memory_per_block=227 << 10)
vars(device).update(context_guard=context.ContextGuard(device), current_allocator=device.default_allocator, _custom_allocator=None)
device._stream = device.null_stream = SimpleNamespace(cuda_stream=None, device=device, is_capturing=False, wait_stream=id)
context.runtime.default_ptx_arch = 90
context.runtime.device_map["cuda:0"] = device
