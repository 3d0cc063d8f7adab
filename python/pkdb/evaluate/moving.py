"""Takes objects from the program's copy, which cannot use a GPU, to the process that can.

The program's own functions, classes and modules go by value. Libraries are imported there. An array on a GPU
goes as its address, and is copied there from the program's memory.
"""

from __future__ import annotations

import io
import marshal
import os
import pickle
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.common import arrays
from pkdb.common.errors import Absent, Refusal, describe
from pkdb.common.introspection import framework_class, is_library_module
from pkdb.common.syntax import code_names
from pkdb.evaluate import tensors

if TYPE_CHECKING:
    from pkdb.protocol.values import Array

InMemory = Callable[["Array", str], Any]


class Surroundings(NamedTuple):
    """What makes the same call give the same result there."""

    path: list[str]
    environment: dict[str, str]
    torch: dict[str, Any] | None


def surroundings() -> Surroundings:
    torch, settings = sys.modules.get("torch"), None
    if torch is not None:
        settings = {
            "dtype": str(torch.get_default_dtype()).removeprefix("torch."),
            "grad": torch.is_grad_enabled(),
            "autocast": torch.is_autocast_enabled("cuda") and str(torch.get_autocast_dtype("cuda")),
            "precisions": [each.fp32_precision for each in _backends_with_precision(torch)],
            "printing": dict(vars(torch._tensor_str.PRINT_OPTS)),
        }
    return Surroundings(list(map(os.path.abspath, sys.path)), dict(os.environ), settings)


def _backends_with_precision(torch: Any) -> tuple[Any, ...]:
    """Empty for a PyTorch that has no `fp32_precision`."""
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    return (cuda.matmul, cudnn.conv, cudnn.rnn) if hasattr(cudnn, "conv") else ()


def adopt(settings: dict[str, Any]) -> None:
    import torch

    torch.set_default_dtype(getattr(torch, settings["dtype"]))
    torch.set_grad_enabled(settings["grad"])
    torch.set_autocast_enabled("cuda", bool(settings["autocast"]))
    if settings["autocast"]:
        torch.set_autocast_dtype("cuda", getattr(torch, settings["autocast"].removeprefix("torch.")))
    vars(torch._tensor_str.PRINT_OPTS).update(settings["printing"])
    for backend, precision in zip(_backends_with_precision(torch), settings["precisions"], strict=True):
        backend.fp32_precision = precision


def _tensor(array: Any, device: str, requires_grad: bool, is_parameter: bool) -> Any:
    import torch

    made = tensors.to_torch(array, device)
    return torch.nn.Parameter(made, requires_grad) if is_parameter else made.requires_grad_(requires_grad)


def _module(name: str) -> ModuleType:
    return ModuleType(name)


def _fill(module: ModuleType, members: dict[str, Any]) -> None:
    vars(module).update(members)


class _Located(NamedTuple):
    value: Array


def _own_modules() -> dict[str, ModuleType]:
    """A package with compiled parts is a library, wherever it lies."""
    loaded = {name: each for name, each in list(sys.modules.items()) if type(each) is ModuleType}
    files = {name: str(vars(each).get("__file__")) for name, each in loaded.items()}
    compiled = {name.partition(".")[0] for name, file in files.items() if file.endswith(".so")}
    return {
        name: each
        for name, each in loaded.items()
        if each.__name__ == name and name.partition(".")[0] not in compiled and not is_library_module(name)
    }


def pack(obj: object) -> bytes:
    import cloudpickle

    own = _own_modules()
    mentioned: set[str] = set()  # of a module of the program's, only these members go

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> Any:
            if type(value) is framework_class("pkdb.evaluate.arrays", "MemoryArray"):
                return value.described()
            return value.value if type(value) is _Located else None

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, ModuleType) and value.__name__ in own:
                members = {name: each for name, each in vars(value).items() if name in mentioned}
                return _module, (value.__name__,), members, None, None, _fill
            if type(value) is FunctionType and (
                value.__module__ in own or value.__module__ not in sys.modules
            ):
                mentioned.update(code_names(value.__code__))
            library = tensors.library_of(value)
            if library and (array := arrays.describe(value)) and array.on_device:
                located = _Located(array.exported())
                if library == "cupy":
                    return tensors.to_cupy, (located,)
                is_parameter = isinstance(value, sys.modules["torch"].nn.Parameter)
                return _tensor, (located, str(value.device), value.requires_grad, is_parameter)
            if issubclass(type(value), framework_class("triton.runtime.jit", "JITFunction")):
                return type(value), (value.fn,)  # without its builds
            if type(value) is CodeType:  # with its file's name, by which Triton finds the source
                return marshal.loads, (marshal.dumps(value),)
            if isinstance(value, type | FunctionType) or type(value) in self.dispatch_table:
                return super().reducer_override(value)
            try:
                return value.__reduce_ex__(self.proto)
            except Exception:  # such as a lock or a socket, which the expression may well not need
                return Absent, (f"a {type(value).__name__}", "something that cannot leave the program")

    for module in own.values():
        cloudpickle.register_pickle_by_value(module)
    while True:
        known, stream = len(mentioned), io.BytesIO()
        try:
            Packer(stream).dump(obj)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise Refusal(
                f"this needs a {type(obj).__name__} outside the program, and pickle cannot take it there "
                f"({describe(error)}); name the tensors or the numbers in it"
            ) from None
        if len(mentioned) == known:
            return stream.getvalue()


def unpack(data: bytes, in_memory: InMemory) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, value: Array) -> Any:
            return in_memory(value, "the array")

    return Unpacker(io.BytesIO(data)).load()
