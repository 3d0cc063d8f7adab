"""What it takes to trace a compiled function again, and to know that the result is the same kernel."""

from __future__ import annotations

import copy
import hashlib
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

from cutlass._mlir import ir
from cutlass.base_dsl.compiler import CompileCallable

from pkdb.languages.cute.statements import MARKER
from pkdb.languages.cute.tracing import Trace


def fingerprint(module: Any, name: str) -> bytes:
    """Of a module's operations, without markers. The host function's `name` may hold addresses."""
    lines = module.operation.get_asm(assume_verified=True).replace(name, "").splitlines()
    return hashlib.sha256("\n".join(line for line in lines if MARKER not in line).encode()).digest()


class _TensorFacts:
    """Answers for a tensor's DLPack wrapper, without keeping the tensor's memory."""

    def __init__(self, tensor: Any) -> None:
        self._type = str(tensor.mlir_type)
        wrapper = tensor._dltensor_wrapper
        for name in ("shape", "stride", "dtype", "address_space", "data_ptr", "str"):
            setattr(self, name, getattr(wrapper, name))
        self.get_dynamic_shapes_mask = list(wrapper.get_dynamic_shapes_mask()).copy
        self.get_dynamic_strides_mask = list(wrapper.get_dynamic_strides_mask()).copy

    def get_type(self, *_arguments: Any) -> Any:
        return ir.Type.parse(self._type)


def _without_memory(argument: Any) -> Any:
    from cutlass.cute import runtime

    kind = type(argument)
    if kind in (tuple, list):
        return kind(map(_without_memory, argument))
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make(map(_without_memory, argument))
    if kind.__module__ == "torch" and hasattr(kind, "__dlpack__"):
        argument = runtime.from_dlpack(argument).mark_layout_dynamic()  # as the DSL does
    if type(argument) is not runtime._Tensor:
        return argument
    facts, emptied = _TensorFacts(argument), object.__new__(runtime._Tensor)
    vars(emptied).update(vars(argument), _dltensor_wrapper=facts, _dlpack_data=None, _memref_desc=None)
    emptied._c_pointers_cache = [0]
    if (theirs := getattr(argument, "_tvm_ffi_tensor", None)) is not None:
        emptied._tvm_ffi_tensor = SimpleNamespace(device=theirs.device, dtype=theirs.dtype)
    return emptied


@dataclass
class Recipe:
    function: FunctionType
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    options: Any

    @classmethod
    def of_call(cls, trace: Trace) -> Recipe:
        return cls(trace.function, trace.arguments, trace.keywords, trace.options)

    @classmethod
    def to_keep(cls, trace: Trace) -> Recipe:
        """For `cute.compile`, whose sample tensors must be freed as usual. Needs the trace's context."""
        keywords = {name: _without_memory(each) for name, each in trace.keywords.items()}
        return cls(trace.function, _without_memory(trace.arguments), keywords, trace.options)

    def compile(self) -> Any:
        compiler = CompileCallable()
        if self.options is not None:
            compiler._compile_options = copy.deepcopy(self.options)
        return compiler(self.function, *self.arguments, **self.keywords)
