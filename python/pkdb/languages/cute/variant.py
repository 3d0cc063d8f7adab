"""Builds a variant of a host function, in which each kernel may have another form."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cutlass._mlir import ir
from cutlass.base_dsl.compiler import PtxasOptions

from pkdb.agent.outline import Function
from pkdb.common import patching
from pkdb.common.devices import open_gpu
from pkdb.evaluate import layouts
from pkdb.languages.cute import addresses, callbacks, chains, dataflow, lean, lowering, runtime, tracing
from pkdb.languages.cute.accesses import Survey, is_noticed, words_of
from pkdb.languages.cute.checking import Checker
from pkdb.languages.cute.evidence import Examiner
from pkdb.languages.cute.extents import Argument
from pkdb.languages.cute.ordering import Ordering
from pkdb.languages.cute.owners import Owner
from pkdb.languages.cute.recipe import Recipe, fingerprint
from pkdb.languages.cute.shadowing import Shadower
from pkdb.languages.cute.statements import MARKER, Follower
from pkdb.languages.cute.table import Table
from pkdb.languages.cute.tracing import Trace

if TYPE_CHECKING:
    from pkdb.protocol.orders import CheckKind

Form = Literal["lean", "debug", "checked", "shadowed"]
"""The last two are debug variants with tests, and only the last has `race` and `init`."""

# ptxas takes minutes to optimise a long run of calls, as in an unrolled sorting network.
_MOST_CALLS_TO_OPTIMISE = 3000
_ROUNDING = re.compile(r"\b((?:fma|mul|add|sub)(?:\.\w+)*\.b?f(?:16|32|64))")


@dataclass
class Built:
    """One kernel of a variant that is not ordinary."""

    form: Form
    arguments: list[Argument]  # the host function's tensors that it uses
    reads_elsewhere: bool  # global memory that is no argument's, and so may be any
    can_run_again: bool  # It writes only arguments, and nobody would notice.
    table: Table | None = None  # unless it is lean
    no_table: Table = field(default_factory=lambda: Table(checked=True))  # for the engine, if it is
    gaps: Mapping[CheckKind, str] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the arguments, if it has tests
    staged: list[int] = field(default_factory=list)  # the arguments that asynchronous copies write


def _roundings(cubin: str) -> set[tuple[str, ...]] | None:
    """Each multiplication, addition and fused one of a build's PTX, with its place. None if that is lost."""
    try:
        ptx = Path(cubin).with_suffix(".ptx").read_text()
    except (OSError, ValueError):
        return None
    files = dict(re.findall(r'\.file\s+(\d+)\s+"(.*)"', ptx))
    return {
        (files.get(file, ""), line, column, opcode)
        for file, line, column, code in re.findall(r"\.loc\s+(\d+) (\d+) (\d+)(.*?)(?=\.loc\s|\Z)", ptx, re.S)
        for opcode in _ROUNDING.findall(code)
    }


def _argument(owner: Owner, survey: Survey) -> Argument:
    layout, memory = addresses.pattern_of(owner.value), dataflow.memory_of(owner.value)
    assert memory is not None
    dynamic_count = layouts.flat([layout.offset, layout.shape, layout.stride]).count(...)
    uses = [each for each in survey.accesses if owner in each.owners]
    reads, writes = any(each.reads for each in uses), any(each.writes for each in uses)
    return Argument(layout, memory.element, dataflow.bits_of(memory.element), dynamic_count, reads, writes)


def _describe(form: Form, survey: Survey) -> Built:
    strays = [
        each
        for each in survey.accesses
        if each.is_global and not all(o and o.is_argument for o in each.owners)
    ]
    can_run_again = not survey.is_noticed and not any(each.writes for each in strays)
    return Built(form, [_argument(each, survey) for each in survey.arguments], bool(strays), can_run_again)


class Variant(tracing.Observer):
    def __init__(
        self, recipe: Recipe, expected: bytes, ordinary_cubin: str, forms: Mapping[int, Form]
    ) -> None:
        """Kernels are numbered in the order of their tracing."""
        self.launches_once = self._host_prints = False
        self.kernels: dict[int, Built] = {}
        self._expected = expected
        self._forms = forms
        self._followers: dict[int, Follower] = {}
        has_probes = any(form != "lean" for form in forms.values())
        self._probe_ptx = runtime.probe_ptx(open_gpu("cuda").architecture()) if has_probes else ""
        self._trace: Trace | None = None
        # The program has seen what its tracing prints.
        with (
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            patching.Temporary(tracing.state, "observer", self),
        ):
            self.compiled = recipe.compile()
        assert self._trace is not None
        self.cubin: str = self._trace.cubin
        self._trace = None  # It holds the call's arguments.
        theirs = _roundings(ordinary_cubin)
        multiplies = theirs is None or any(each[-1].startswith(("fma", "mul")) for each in theirs)
        # ptxas fuses some more, though not across a call. And `init` fills shared memory.
        self.may_differ: bool = (multiplies or "shadowed" in forms.values()) and (
            has_probes or theirs is None or theirs != _roundings(self.cubin)
        )

    def idle_arguments(self, kernel: int) -> list[int]:
        """With which it tests nothing and never stops."""
        built = self.kernels.get(kernel)
        return [0] * (0 if built is None else 1 if built.table else lean.parameter_count(built.arguments))

    def warn(self, text: str) -> None:
        raise RuntimeError(text)

    def in_kernel(self, trace: Trace, kernel: Function) -> contextlib.AbstractContextManager[None]:
        number = len(trace.kernels)
        if self._forms.get(number, "lean") == "lean":
            return contextlib.nullcontext()
        self._followers[number] = Follower(kernel, trace.outlines, self._forms[number] != "debug")
        return self._followers[number].following()

    def traced(self, trace: Trace, module: Any, name: str) -> None:
        if fingerprint(module, name) != self._expected:
            raise RuntimeError(
                "tracing it again gives other code, so something that it reads has changed since it was "
                "compiled"
            )
        self._trace = trace
        functions = tracing.device_functions(module)
        numbers = {kernel.symbol: number for number, kernel in enumerate(trace.kernels)}
        hosts = [each.operation for each in module.body.operations if each.operation.name != "gpu.module"]
        on_host = [each.operation for host in hosts for each in chains.operations(host)]
        launches = [each for each in on_host if each.name == "cuda.launch_ex"]
        self.launches_once = len(launches) == 1 and launches[0].parent in hosts
        # The DSL adds a message of its own, for a kernel that needs too much shared memory.
        self._host_prints = any(
            is_noticed(each) and "shared memory" not in words_of(each) for each in on_host
        )
        with module.operation.location:
            callbacks.declare(module)
        for launch in launches:
            if (symbol := launch.attributes["callee"].value[-1]) in numbers:
                self._transform(numbers[symbol], functions[symbol], launch)
        self._followers.clear()
        if self.kernels.keys() != self._forms.keys():
            raise RuntimeError("it is launched in a way that pkdb does not know")
        if any(each.table and each.table.calls > _MOST_CALLS_TO_OPTIMISE for each in self.kernels.values()):
            option = trace.dsl.compile_options.options[PtxasOptions]
            option.value = f"{option.value} --opt-level=0".strip()
        # Those of a helper that was built outside the kernel.
        for stray in [each for each in chains.operations(module.operation) if MARKER in each.attributes]:
            stray.erase()

    def _transform(self, number: int, kernel: Any, launch: Any) -> None:
        if number not in self._forms:
            return callbacks.surround(launch, number, [], 0)
        survey, block = Survey(kernel, launch), callbacks.largest_block(launch)
        built = self.kernels[number] = _describe(self._forms[number], survey)
        built.can_run_again &= not self._host_prints
        examiner: Examiner | None
        if built.form == "lean":
            examiner = lean.lower(kernel, survey, built.arguments, block)
        else:
            checks: lowering.MakeChecker | None = None
            if built.form == "checked":
                checks = functools.partial(Checker, survey)
            elif built.form == "shadowed":
                checks = functools.partial(Shadower, survey, ordering=Ordering(survey, block))
            built.table, examiner = lowering.lower(kernel, self._followers[number].markers, checks, block)
            kernel.parent.attributes["llvm.module_asm"] = ir.ArrayAttr.get(
                [ir.StringAttr.get(self._probe_ptx)]
            )
        if examiner:
            written = {owner for each in examiner.deferred for owner in each.owners}
            built.gaps = examiner.gaps
            built.names = [
                examiner.names.get(each, f"argument {n + 1}") for n, each in enumerate(survey.arguments)
            ]
            built.staged = [index for index, owner in enumerate(survey.arguments) if owner in written]
        return callbacks.surround(
            launch, number, [each.value for each in survey.arguments], len(self.idle_arguments(number))
        )
