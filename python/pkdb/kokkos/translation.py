"""From a launch to C++ source, with the checks that need no compiler."""

import ast
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pkdb import _core
from pkdb.kokkos import dtypes, reducers
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.policies import ExecutionPolicy
from pkdb.kokkos.request import Program
from pkdb.kokkos.spaces import GPU_NAMES, MEMORY_SPACES, ExecutionSpace, get_default_memory_space

ENTRY = "pkdb_launch"


@dataclass(frozen=True)
class Translation:
    """The source is the same for every execution space."""

    name: str
    source: str
    sum: str  # the accumulator's dtype; empty for parallel_for
    fields: tuple[str, ...]  # the accumulator's, if it is a record
    prints: bool
    memories: dict[str, str]  # of each array that the kernel uses
    mirrored: tuple[str, ...]  # those that are pk.Views on a GPU

    def check_memory(self, space: ExecutionSpace) -> None:
        gpu = GPU_NAMES.get(space)
        for name, memory in self.memories.items():
            if memory.rstrip("+") == gpu or (gpu is None and (memory == "host" or memory.endswith("+"))):
                continue
            cure = (
                "pass a CuPy array, a tensor on the GPU, or a pk.View made after pk.set_default_space"
                if gpu
                else "copy it to the host, or launch on the GPU"
            )
            needed = get_default_memory_space(space).name
            side = "host" if memory == "host" else "device"
            raise KernelError(
                f"{name} is in {side} memory ({MEMORY_SPACES[memory].name}), but {self.name} runs on "
                f"{space.name}, which needs {'device' if gpu else 'host'} memory ({needed}); {cure}"
            )


def translate(
    workunit: object,
    operation: str,
    policy: ExecutionPolicy,
    signature: bytes,
    rewritten: Sequence[ast.FunctionDef] = (),
    prelude: str = "",
    entry: str = ENTRY,
    reducer: str = "Sum",
) -> Translation:
    """`signature` is that of _core.KernelArguments. Sources with different entries can share one file."""
    if operation == "scan" and (policy.kind == "team" or policy.rank != 1):
        raise KernelError("parallel_scan runs over an integer or a RangePolicy")
    try:
        program = Program(workunit, rewritten)
        arguments = _arguments(program, signature)
        request = {
            "functions": program.functions,
            "arguments": list(arguments.values()),
            "method": program.owner is not None,
            "operation": operation,
            "reducer": reducer,
            "reducer_fields": reducers.fields_of(reducer),
            "policy": policy.kind,
            "rank": policy.rank,
            "real": dtypes.get_default_precision().__name__,
            "prelude": prelude,
            "entry": entry,
        }
        # A path or a string may hold bytes that are not UTF-8.
        text = json.dumps(request, ensure_ascii=False).encode(errors="replace").decode()
        source, used, total, prints = _core.translate_kernel(text)
    except _core.KernelRefusal as refusal:
        raise KernelError(*refusal.args) from None
    except (RecursionError, _core.Error):
        raise KernelError(
            "this kernel has an expression or an elif chain that is too long; split it up"
        ) from None
    arrays = {name: arguments[name] for name in used if "memory" in arguments[name]}
    return Translation(
        program.workunit.__name__,
        source,
        total,
        reducers.fields_of(reducer),
        prints,
        {name: array["memory"] for name, array in arrays.items()},
        tuple(name for name, array in arrays.items() if array["mirrored"]),
    )


def _arguments(program: Program, signature: bytes) -> dict[str, dict[str, Any]]:
    annotations, atomic = program.field_annotations(), program.atomic_names()
    fields = signature.decode().split("\0")
    arguments = {}
    for name, code in zip(fields[:-1:2], fields[1::2], strict=True):
        argument: dict[str, Any] = {"name": name, "annotation": annotations.get(name)}
        if code.startswith("!"):
            argument["refusal"] = code[1:]
        elif " " not in code:
            argument["dtype"] = code
        else:
            dtype, rank, unit_axis, memory, traits = code.split(" ")
            argument |= {
                "dtype": dtype,
                "rank": int(rank),
                "unit_axis": -1 if unit_axis == "-" else int(unit_axis),
                "memory": memory,
                "read_only": "r" in traits,
                "atomic": "a" in traits or name in atomic,
                "mirrored": "m" in traits,
            }
        arguments[name] = argument
    return arguments
