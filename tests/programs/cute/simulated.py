"""Lets CuTe DSL use the simulated GPU, on NumPy arrays that say they are on a device."""
import ctypes
import os

import newer_names
from cutlass.cutlass_dsl import CuTeDSL, cuda_jit_executor

_CUDA = 2

# Older releases put their own runtime ahead of the simulator's.
CuTeDSL._get_dsl().envar.shared_libs = os.environ["CUTE_DSL_LIBS"].rpartition(":")[2]

# The DSL asks CUDA's own runtime these two things, and that cannot start on a simulated driver.
cuda_jit_executor.CudaDialectJitCompiledFunction.num_devices = 1
cuda_jit_executor.CudaDialectJitModule.unload = lambda self: None

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class Tensor:
    def __init__(self, array):
        self._array = array

    def __getitem__(self, index):
        return Tensor(self._array[index])

    def tolist(self):
        return self._array.tolist()

    def __dlpack_device__(self):
        return _CUDA, 0

    def __dlpack__(self, **_options):
        capsule = self._array.__dlpack__()
        ctypes.c_int.from_address(_pointer_in(capsule, b"dltensor") + 8).value = _CUDA
        return capsule
