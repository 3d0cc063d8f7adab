"""The debug variant of a host function: building it, and running it.

Only the compiled host function knows a launch's grid, and whether and how often it is made. So the variant's
host function calls back into the agent round each launch. The first call holds the debug launch open, and its
result, the address of the probes' table, becomes the kernel's last argument.
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import math
import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from cutlass._mlir import ir
from cutlass._mlir.dialects import builtin, llvm
from cutlass.base_dsl.compiler import PtxasOptions

from pkdb.agent import graphs
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.control_block import ControlBlock
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import GpuError
from pkdb.languages import interface
from pkdb.languages.cute import chains, lowering, runtime, tracing
from pkdb.languages.cute.calls import KernelLaunch
from pkdb.languages.cute.outline import Function
from pkdb.languages.cute.recipe import Recipe, fingerprint
from pkdb.languages.cute.statements import MARKER, Follower
from pkdb.languages.cute.storing import constant, integer, plain
from pkdb.languages.cute.table import Table
from pkdb.languages.cute.tracing import Trace
from pkdb.languages.interface import Plan, Where

if TYPE_CHECKING:
    from pkdb.protocol.probes import ThreadProbes

# The DSL's compiler crashes on an indirect call. So the host function has libc make it: `bsearch`, over one
# element, passes its key to the function that it is given.
_Comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_uint64), ctypes.c_void_p)
# ptxas takes minutes to optimise a long run of calls, as in an unrolled sorting network.
_MOST_CALLS_TO_OPTIMISE = 3000
_WORDS = 8  # the kernel's number, which the result replaces; the stream; the grid; the block


class _Probes(interface.Variant):
    """Those of one kernel, for one launch."""

    build: Table
    address = 0  # of their table, once it is in the control block

    def __init__(self, where: Where, table: Table, threads: int) -> None:
        self.where, self.build, self.policy = where, table, ("threads", (0,), (threads,))
        self.own_bytes = 8 * len(table.words)

    def probes(self) -> ThreadProbes:
        return self.build.message()

    def attach(self, block: ControlBlock) -> None:
        offset = block.size - self.own_bytes
        block.put(offset, self.build.packed(block.address))
        self.address = block.address + offset


@dataclass
class Run:
    """One call of a variant. Kernels are numbered in the order of their tracing."""

    launcher: Launcher
    parts: list[KernelLaunch]
    wheres: list[Where]
    plans: dict[int, Plan]
    tables: Mapping[int, Table]
    held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    raised: BaseException | None = None  # in a call from compiled code, which cannot pass it on

    def begin(self, kernel: int, stream: int, grid: tuple[int, ...], block: tuple[int, ...]) -> int:
        launcher, where = self.launcher, self.wheres[kernel]
        launch = replace(self.parts[kernel], policy=("grid", (0, 0, 0), grid), known_stream=stream)
        if not graphs.takes_over(launcher.coverage, launch) and kernel in self.plans and self.raised is None:
            probes = _Probes(where, self.tables[kernel], math.prod(grid) * math.prod(block))
            try:
                open_gpu("cuda").wait()
                if self.held.enter_context(launcher.debugging(launch, self.plans[kernel], probes)):
                    self.held.callback(open_gpu("cuda").wait)
                    return probes.address
            except (GpuError, OSError) as error:
                launcher.coverage.miss(launch, str(error))
        self.held.callback(launcher.ended, launcher.record(launch, where))
        return 0

    def guarded(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:  # A fault of the kernel's is for the program's next CUDA call to report.
            self.launcher.session.notice_once(f"pkdb: a debug launch has failed: {error}")
        except BaseException as error:
            self.raised = error
        return 0


class _Running(threading.local):
    run: Run


_running = _Running()


def _begin(words: Any, _element: Any) -> int:
    run, (kernel, stream, *sizes) = _running.run, words[:_WORDS]
    words[0] = run.guarded(lambda: run.begin(kernel, stream, tuple(sizes[:3]), tuple(sizes[3:])))
    return 0


def _end(_words: Any, _element: Any) -> int:
    _running.run.guarded(_running.run.held.close)
    return 0


_BEGIN, _END = _Comparison(_begin), _Comparison(_end)


def _declare_bsearch(module: Any) -> None:
    with ir.InsertionPoint.at_block_begin(module.body):
        llvm.LLVMFuncOp(
            "bsearch", ir.TypeAttr.get(ir.Type.parse("!llvm.func<ptr (ptr, ptr, i64, i64, ptr)>"))
        )


def _call_back(function: Any, words: Any) -> None:
    address = llvm.inttoptr(words.type, constant(ctypes.cast(function, ctypes.c_void_p).value or 0))
    llvm.CallOp(words.type, [words, words, constant(1), constant(1), address], [], [], callee="bsearch")


def _surround(launch: Any, kernel: int, has_probes: bool) -> None:
    host, pointer = launch.parent, llvm.PointerType.get()
    while host.parent.parent is not None:
        host = host.parent
    with ir.InsertionPoint.at_block_begin(host.regions[0].blocks[0]):
        words = llvm.alloca(pointer, constant(_WORDS), integer(64))
    with ir.InsertionPoint(launch):
        operands = [plain(each) for each in launch.operands]
        made = operands[0].owner.opview
        stream = llvm.ptrtoint(integer(64), builtin.unrealized_conversion_cast([pointer], [made.stream]))
        sizes = [
            llvm.zext(integer(64), getattr(made, f"{what}Dim{axis}"))
            for what in ("grid", "block")
            for axis in "XYZ"
        ]
        for index, word in enumerate([constant(kernel), stream, *sizes]):
            llvm.store(
                word, llvm.getelementptr(pointer, words, [], [index], integer(64), llvm.GEPNoWrapFlags.none)
            )
        _call_back(_BEGIN, words)
        operands += [llvm.load(integer(64), words)] if has_probes else []
        attributes = {
            each.name: each.attr for each in (launch.attributes[n] for n in range(len(launch.attributes)))
        }
        again = ir.Operation.create(launch.name, [launch.result.type], operands, attributes)
        _call_back(_END, words)
    launch.result.replace_all_uses_with(again.result)
    launch.erase()


class Variant(tracing.Observer):
    """`probed` has the kernels that get probes, and for each whether it is checked too."""

    def __init__(self, recipe: Recipe, expected: bytes, probed: Mapping[int, bool]) -> None:
        self.tables: dict[int, Table] = {}
        self._expected = expected
        self._probed = probed
        self._followers: dict[int, Follower] = {}
        self._probe_ptx = runtime.probe_ptx(open_gpu("cuda").architecture())
        self._trace: Trace | None = None
        # The program has seen what its tracing prints.
        with (
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            patching.Temporary(tracing.state, "observer", self),
        ):
            self._compiled = recipe.compile()
        assert self._trace is not None
        self.cubin: str = self._trace.cubin
        self._trace = None  # It holds the call's arguments.

    def warn(self, text: str) -> None:
        raise RuntimeError(text)

    def in_kernel(self, trace: Trace, kernel: Function) -> contextlib.AbstractContextManager[None]:
        number = len(trace.kernels)
        if number not in self._probed:
            return contextlib.nullcontext()
        self._followers[number] = Follower(kernel, trace.outlines, self._probed[number])
        return self._followers[number].following()

    def traced(self, trace: Trace, module: Any, name: str) -> None:
        if fingerprint(module, name) != self._expected:
            raise RuntimeError(
                "tracing it again gives other code, so something that it reads has changed since it was "
                "compiled"
            )
        self._trace = trace
        functions = tracing.device_functions(module)
        for number, follower in self._followers.items():
            kernel = functions[trace.kernels[number].symbol]
            self.tables[number] = lowering.lower(kernel, follower.markers, self._probed[number])
            kernel.parent.attributes["llvm.module_asm"] = ir.ArrayAttr.get(
                [ir.StringAttr.get(self._probe_ptx)]
            )
        self._followers.clear()
        if any(table.calls > _MOST_CALLS_TO_OPTIMISE for table in self.tables.values()):
            option = trace.dsl.compile_options.options[PtxasOptions]
            option.value = f"{option.value} --opt-level=0".strip()
        remaining = chains.operations(module.operation)
        sites = [each for each in remaining if each.name == "cuda.launch_ex"]
        for stray in [each for each in remaining if MARKER in each.attributes]:  # A helper built outside it.
            stray.erase()
        numbers = {kernel.symbol: number for number, kernel in enumerate(trace.kernels)}
        launched = set()
        _declare_bsearch(module)
        for launch in sites:
            if (symbol := launch.attributes["callee"].value[-1]) in numbers:
                _surround(launch, numbers[symbol], numbers[symbol] in self.tables)
                launched.add(numbers[symbol])
        if not launched.issuperset(self.tables):
            raise RuntimeError("it is launched in a way that pkdb does not know")

    def run(self, run: Run, call: Callable[[Any], Any]) -> Any:
        _running.run = run
        try:
            return call(self._compiled)
        finally:
            del _running.run
            if run.raised is not None:
                raise run.raised
