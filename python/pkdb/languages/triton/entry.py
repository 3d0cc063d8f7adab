"""A Triton launch in the process of an entry of `compare`: how it gets there, and how it runs."""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import triton

from pkdb.common import patching
from pkdb.common.arrays import Array, byte_range
from pkdb.common.control_block import GpuBlock
from pkdb.common.devices import open_gpu
from pkdb.common.source_text import pin
from pkdb.languages.interface import Call


class Tensor:
    """As much of one as Triton asks for."""

    data = device = None

    def __init__(self, array: Array) -> None:
        self._array = array
        self.dtype = array.dtype
        self.shape = tuple(array.shape)
        if array.on_device:  # It has no names for some types, and pkdb needs only their size.
            where = {"data": (array.address, False), "shape": self.shape, "strides": tuple(array.strides)}
            self.__cuda_array_interface__ = {"version": 3, "typestr": f"<u{array.item_size}", **where}

    def data_ptr(self) -> int:
        return self._array.address

    def element_size(self) -> int:
        return self._array.item_size

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(each // self.element_size() for each in self._array.strides)
        return strides if axis is None else strides[axis]

    def zero_(self) -> None:
        """For a configuration's hook."""
        from pkdb.common.array_objects import as_numpy

        low, high = self._array.span()
        if self._array.on_device:
            open_gpu(_backend()).clear(low, high - low)
        else:
            as_numpy(self._array)[...] = 0


def _backend() -> str:
    return str(triton.runtime.driver.active.get_current_target().backend)


def reduce(value: Any, lines: list[str] | None) -> Any:
    """`lines` are those of its file, if it is one of the program's kernels."""
    if lines is not None:
        # In two steps, because functions may mention each other.
        is_gluon = getattr(value, "is_gluon", bool)()
        return _bare_jit, (is_gluon,), (value.fn, *value.pkdb_made_with, lines), None, None, _complete_jit
    kind = type(value)
    if kind is triton.runtime.jit.TensorWrapper:
        return kind, (value.base, value.dtype)
    if kind.__name__ == "ConstexprFunction" and not value.fn.__module__.startswith("triton."):
        return kind, (value.fn,)
    if kind.__name__ in ("JITFunction", "GluonJITFunction", "InterpretedFunction", "ConstexprFunction"):
        return _import, (value.fn.__module__, value.fn.__name__)
    if kind.__name__ in ("Autotuner", "Heuristics"):  # a kernel's variable has another kernel's name
        return type(None), ()
    return NotImplemented


def _import(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _bare_jit(is_gluon: bool) -> object:
    if triton.knobs.runtime.interpret:
        return object.__new__(_import("triton.runtime.interpreter", "InterpretedFunction"))
    gluon = "triton.experimental.gluon._runtime", "GluonJITFunction"
    return object.__new__(_import(*gluon) if is_gluon else triton.JITFunction)


def _complete_jit(jit: Any, state: tuple[FunctionType, tuple[Any, ...], dict[str, Any], list[str]]) -> None:
    function, more, options, lines = state
    pin(function.__code__.co_filename, lines)
    type(jit).__init__(jit, function, *more, **options)
    if hasattr(jit, "rewrite"):
        jit.rewrite()


def set_up(call: Call) -> None:
    if call.space == "interpreter":
        # The arrays are on the host already, and they are not PyTorch's.
        executor = _import("triton.runtime.interpreter", "GridExecutor")
        patching.replace(executor, "_init_args_hst", lambda _self, arguments, keywords: (arguments, keywords))
        patching.replace(executor, "_restore_args_dev", lambda *_: None)
        return
    if call.options["driver"] != "__main__":
        importlib.import_module(call.options["driver"])  # one that is not Triton's own makes itself active
    if call.options["device"]:
        triton.runtime.driver.active.set_current_device(call.options["device"])

    def allocate(size: int, _alignment: int, _stream: object) -> Tensor:
        address = open_gpu(_backend()).allocate(size)
        return Tensor(byte_range(address, address + size))

    triton.set_allocator(allocate)


def prepare(call: Call, held: contextlib.ExitStack) -> Callable[[], object]:
    """Returns what makes the launch, for as long as `held` is open."""
    jit, (grid, hook) = call.kernel, call.policy
    if hook is not None:
        hook(dict(zip(jit.arg_names, call.positional, strict=False)) | call.arguments)
    run = functools.partial(jit.run, *call.positional, grid=grid, **call.arguments)
    compiled = run(warmup=True)
    if call.space == "debug":
        return _debug_variant(compiled, call, held)
    if compiled is not None:
        _ = compiled.run  # which loads it
    return functools.partial(run, warmup=False)


def _debug_variant(compiled: Any, call: Call, held: contextlib.ExitStack) -> Callable[[], object]:
    """The kernel that a breakpoint would run, with every gate shut."""
    from pkdb.languages.triton.probing import layout, words
    from pkdb.languages.triton.probing.build import Ordinary
    from pkdb.languages.triton.probing.trace import Recipe
    from pkdb.languages.triton.probing.variants import Variants

    ordinary = Ordinary(compiled.src, compiled.metadata, compiled.metadata_group)
    variant = Variants(ordinary).get(Recipe(), frozenset(), False, contextlib.nullcontext)
    for remark in variant.probes["remarks"]:
        print(remark)
    grid, own = (*call.policy[0], 1, 1)[:3], call.kernel.signature
    bound = own.bind(*call.positional, **{k: v for k, v in call.arguments.items() if k in own.parameters})
    bound.apply_defaults()
    standing = layout.ARENA + math.ceil(variant.probes["arena_bytes"] / 256) * 256
    size = standing + 2 * variant.probes["partitions"] * math.prod(grid)
    block = GpuBlock(_backend())
    held.callback(block.free)
    block.reset(size)
    words.put(block, standing, variant, {})
    block.ready()
    # The stream, then the function, its metadata and the hooks, of which the variant needs none.
    return functools.partial(
        variant.launch, block.address, (*grid, 0, *[None] * 5, *bound.arguments.values())
    )
