"""Compiles the kernels of the GPU programs with real Triton, with no GPU and no PyTorch."""

import ast
import sys
import types
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class KernelProgram:
    path: str  # from the repository's root
    kernel: str
    signature: dict[str, str] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


_GATHER = {"out": "*fp32", "table": "*fp32", "ids": "*i64"}
_ROWS = {"out": "*fp32", "inp": "*fp32"}
_PROGRAMS = [
    KernelProgram("examples/stuck_barrier.py", "pipeline"),
    KernelProgram("examples/bad_gather.py", "gather", _GATHER, {"BLOCK": 256}),
    KernelProgram("examples/softmax.py", "softmax", {**_ROWS, "n": "i32"}, {"BLOCK": 512}),
    KernelProgram("tests/programs/gpu/tma_too_many_bytes.py", "copy_tile", _ROWS),
    KernelProgram("tests/programs/gpu/out_of_phase.py", "hand_over", {"out": "*i32", "steps": "i32"}),
    KernelProgram(
        "tests/programs/gpu/autotune_hang.py",
        "count_down",
        {"out": "*i32", "flag": "*i32", "n": "i32"},
        {"BLOCK": 256},
    ),
    KernelProgram("tests/programs/gpu/hang_at_exit.py", "pipeline"),
    KernelProgram("tests/programs/gpu/hang_everywhere.py", "pipeline"),
    KernelProgram("tests/programs/gpu/slow_kernel.py", "dawdle", {"out": "*i32", "milliseconds": "i32"}),
    KernelProgram(
        "tests/programs/gpu/misaligned.py", "unpack", {"out": "*fp32", "raw": "*i8", "offset": "i32"}
    ),
    KernelProgram("tests/programs/gpu/device_assert.py", "roots", _ROWS, {"BLOCK": 128}, {"debug": True}),
    KernelProgram("tests/programs/gpu/graph_fault.py", "gather", _GATHER, {"BLOCK": 256}),
]
PROGRAMS = {Path(program.path).stem: program for program in _PROGRAMS}


def load_kernels(path: Path) -> types.ModuleType:
    """Runs a program's definitions and its imports, other than PyTorch, and none of its host code."""

    def wanted(node: ast.stmt) -> bool:
        if isinstance(node, ast.Import):
            return not node.names[0].name.startswith("torch")
        return isinstance(node, ast.ImportFrom | ast.FunctionDef)

    tree = ast.parse(path.read_bytes())
    tree.body = [node for node in tree.body if wanted(node)]
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = [d for d in node.decorator_list if "autotune" not in ast.unparse(d)]
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules[path.stem] = module
    exec(compile(tree, str(path), "exec"), module.__dict__)
    return module


def compile_program(program: KernelProgram, path: Path | None = None, capability: int = 90) -> Any:
    """Triton's CompiledKernel for `program`, or for a copy of it at `path`."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource
    from triton.experimental.gluon.language.nvidia.hopper import tma

    if hasattr(tma, "async_load"):  # what later releases than 3.6 call it
        tma.async_copy_global_to_shared = tma.async_load
    function = getattr(load_kernels(path or ROOT / program.path), program.kernel)
    source_type = GluonASTSource if function.is_gluon() else triton.compiler.ASTSource
    signature = program.signature | dict.fromkeys(program.constants, "constexpr")
    source = source_type(function, signature, program.constants)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=program.options)
