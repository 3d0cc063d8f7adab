"""Launches, and the hooks through which the debugger sees and changes them.

`parallel_for`, `parallel_reduce` and `parallel_scan` make a `Launch`, and return `interceptor(launch)` if
that is set, else `run(launch)`. An interceptor can call `run` itself, or in two steps,
`prepare(launch).run(launch)`. To run a debug variant it changes the trees from `sources` and passes them to
`prepare` as a `Rewrite`.

Kernels are kept for as long as their workunit lives, by the types of the launch. A repeated launch is one
pass over the arguments in C++ and two dictionary look-ups, and nothing keeps its arguments afterwards.
"""

import ast
import copy
import ctypes
import functools
import numbers
import struct
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from pkdb import _core
from pkdb.kokkos import arrays, dtypes, language, reducers, scratch, toolchain
from pkdb.kokkos.errors import KernelError, only_in_stock
from pkdb.kokkos.gpu import open_gpu
from pkdb.kokkos.policies import ExecutionPolicy, RangePolicy, TeamPolicy
from pkdb.kokkos.request import Program, Source
from pkdb.kokkos.spaces import GPU_NAMES, ExecutionSpace
from pkdb.kokkos.translation import ENTRY, Translation, translate

__all__ = ["Kernel", "Launch", "Rewrite", "Source", "interceptor", "make_launch", "prepare", "run", "sources"]


@dataclass(slots=True)
class Launch:
    operation: str  # "for", "reduce" or "scan"
    policy: ExecutionPolicy  # its `kind` is "range", "mdrange" or "team"
    workunit: Callable[..., Any]  # a function, or a functor's bound method
    arguments: dict[str, Any]  # as given; a functor's numbers and arrays are here too, as "self.NAME"
    initial: complex = 0  # of a sum
    label: str | None = None
    reducer: str = "Sum"

    @property
    def space(self) -> ExecutionSpace:
        """Never Default."""
        return self.policy.space.space


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A debug variant. Keep it and pass the same object again, and `prepare` costs no more than usual."""

    functions: Sequence[ast.FunctionDef]  # in the order of `sources`; they may hold `Verbatim` nodes
    prelude: str = ""  # C++ for the top of the file; pkdb/include is on the include path
    flags: Sequence[str] = ()  # for the space's compiler, after all others; -G replaces nvcc's -lineinfo
    optimisation: int = 0  # -ON


class Types(NamedTuple):
    """What a workunit is translated for."""

    signature: bytes
    operation: str
    kind: str
    rank: int
    owner: type | None
    reducer: str


interceptor: Callable[[Launch], Any] | None = None


class Kernel:
    """A workunit, compiled for one space and one list of argument types. `library` is its file."""

    def __init__(
        self, translation: Translation, space: ExecutionSpace, signature: bytes, library: str
    ) -> None:
        self.library = library
        self.note: Any = None  # the interceptor's to use
        self._translation = translation
        self._signature = signature
        self._gpu = GPU_NAMES.get(space)
        number = {"f": "d", "c": "dd", "u": "Q"}.get(translation.sum[:1], "q")
        self._sum_format = (
            "".join("q" if _is_place(name) else number for name in translation.fields) or number
        )
        self._managed = [memory[:-1] for memory in translation.memories.values() if memory.endswith("+")]

    @functools.cached_property
    def _entry(self) -> int:
        if self._gpu is not None:
            open_gpu(self._gpu)  # says so if there is none, and lets pk.fence know of it
        try:
            return ctypes.cast(ctypes.CDLL(self.library)[ENTRY], ctypes.c_void_p).value or 0
        except OSError as error:
            raise KernelError(
                f"cannot load the compiled kernel ({error}); try another PKDB_CACHE_DIR"
            ) from None

    def run(self, launch: Launch) -> Any:
        """Returns the result of a reduction or scan. A parallel_for on a GPU is only queued."""
        packed = _pack(launch)
        if packed.signature() != self._signature:
            raise KernelError(f"{self._translation.name} was prepared for arguments of other types")
        return self.run_packed(launch, packed)

    def run_packed(self, launch: Launch, packed: _core.KernelArguments) -> Any:
        translation, policy = self._translation, launch.policy
        initial = self._encode(launch.initial) if launch.initial else b""
        unusual = translation.prints or translation.mirrored or self._managed
        if unusual:
            self._before(launch)
        outcome = packed.call(self._entry, policy.words(), policy.space.handle, initial)
        if isinstance(outcome, tuple):
            message, file, line = outcome
            raise KernelError(f"cannot run {translation.name} on {launch.space.name}: {message}", file, line)
        if unusual:
            self._after(launch)
        if not translation.sum:
            return None
        parts = struct.unpack_from(self._sum_format, outcome)
        if translation.fields:
            named = zip(translation.fields, parts, strict=True)
            return tuple(
                bool(part) if translation.sum == "bool" and not _is_place(name) else part
                for name, part in named
            )
        return (
            complex(*parts) if len(parts) == 2 else bool(parts[0]) if translation.sum == "bool" else parts[0]
        )

    def _encode(self, initial: Any) -> bytes:
        dtype = self._translation.sum
        try:
            if dtype.startswith("complex"):
                return struct.pack("dd", initial.real, initial.imag)
            if dtype.startswith("float"):
                return struct.pack("d", initial)
            if np.array(int(initial)).astype(dtype).item() == initial:
                return struct.pack(self._sum_format, int(initial))
        except (OverflowError, TypeError, ValueError, struct.error):
            pass
        raise KernelError(f"the initial value {initial} does not fit the accumulator, which is {dtype}")

    def _before(self, launch: Launch) -> None:
        if self._translation.prints and sys.stdout is not None:
            sys.stdout.flush()
        if self._gpu is None and self._managed:
            open_gpu(self._managed[0]).wait()
        for name in self._translation.mirrored:
            mirror = launch.arguments[name]._mirror
            if self._gpu is None:
                mirror.before_writing()
            else:
                mirror.before_launch()

    def _after(self, launch: Launch) -> None:
        if self._gpu is None:
            return
        if self._translation.prints:
            # The driver prints a kernel's text, through C's buffer, when the host waits for it.
            open_gpu(self._gpu).wait()
            ctypes.CDLL(None).fflush(None)
        for name in self._translation.mirrored:
            launch.arguments[name]._mirror.after_launch()


def _is_place(field: str) -> bool:
    return field.endswith("loc")


_Key = tuple[Any, ...]
_kernels: weakref.WeakKeyDictionary[Any, dict[_Key, Kernel]] = weakref.WeakKeyDictionary()
_may_be_argument: Callable[[type], bool] = functools.lru_cache(maxsize=256)(arrays.may_be_argument)


def sources(workunit: Callable[..., Any]) -> list[Source]:
    """The workunit, then every @pk.function that it can reach. The trees are the caller's to change."""
    return [Source(file, copy.deepcopy(tree)) for file, tree in Program(workunit).sources]


def forget_kernels() -> dict[FunctionType, set[Types]]:
    """After a function has been given other code. Returns what each workunit had been built for."""
    built = {function: {Types(*key[:6]) for key in known} for function, known in _kernels.items()}
    _kernels.clear()
    return built


def prepare(launch: Launch, rewrite: Rewrite | None = None) -> Kernel:
    """Compiles the launch's kernel, unless that has been done. Nothing is loaded or run."""
    return _kernel(launch, _pack(launch).signature(), rewrite)


def prepare_and_pack(
    launch: Launch, rewrite: Rewrite | None = None, packed: _core.KernelArguments | None = None
) -> tuple[Kernel, _core.KernelArguments]:
    """The same, with the arguments for its `run_packed`, which the caller may have already."""
    if packed is None:
        packed = _pack(launch)
    return _kernel(launch, packed.signature(), rewrite), packed


def find_and_pack(launch: Launch) -> tuple[Kernel | None, _core.KernelArguments]:
    """The ordinary kernel, or None if that has yet to be compiled, and the arguments."""
    packed = _pack(launch)
    return _find(launch, packed.signature(), None)[0], packed


def run(launch: Launch) -> Any:
    packed = _pack(launch)
    signature = packed.signature()
    kernel = _find(launch, signature, None)[0] or _kernel(launch, signature, None)
    return kernel.run_packed(launch, packed)


def _pack(launch: Launch) -> _core.KernelArguments:
    describe = arrays.describe if launch.policy.space.space in GPU_NAMES else arrays.describe_for_host
    return _core.KernelArguments(launch.arguments, np.ndarray, describe)


def _find(launch: Launch, signature: bytes, rewrite: Rewrite | None) -> tuple[Kernel | None, Any, _Key]:
    """The kernel if it has been compiled, and the function and key that it is kept by."""
    workunit, policy = launch.workunit, launch.policy
    function, owner = (
        (workunit.__func__, type(workunit.__self__)) if type(workunit) is MethodType else (workunit, None)
    )
    precision = dtypes.get_default_precision()
    key = (
        signature,
        launch.operation,
        policy.kind,
        policy.rank,
        owner,
        launch.reducer,
        policy.space.space,
        precision,
        rewrite,
    )
    known = _kernels.get(function) if type(function) is FunctionType else None
    return known.get(key) if known is not None else None, function, key


def _kernel(launch: Launch, signature: bytes, rewrite: Rewrite | None) -> Kernel:
    kernel, function, key = _find(launch, signature, rewrite)
    if kernel is None:
        workunit, policy, space = launch.workunit, launch.policy, launch.space
        variant = rewrite or Rewrite((), optimisation=3)
        translation = translate(
            workunit,
            launch.operation,
            policy,
            signature,
            variant.functions,
            variant.prelude,
            reducer=launch.reducer,
        )
        translation.check_memory(space)
        library = toolchain.build(translation.source, space, variant.optimisation, variant.flags)
        kernel = _kernels.setdefault(function, {})[key] = Kernel(translation, space, signature, str(library))
    return kernel


def make_launch(operation: str, given: Sequence[Any], arguments: dict[str, Any]) -> Launch:
    """From the arguments of parallel_OPERATION([label,] policy, workunit[, initial], **arguments)."""
    label = None
    if len(given) > 2 and (given[0] is None or isinstance(given[0], str)):
        label, given = given[0], given[1:]
    initial: Any = 0
    if len(given) == 3 and operation != "for" and isinstance(given[2], numbers.Number):
        initial, given = given[2], given[:2]
    if len(given) != 2:
        rest = "" if operation == "for" else "[, initial value]"
        raise KernelError(
            f"parallel_{operation} takes ([label,] policy, workunit{rest}), then arguments by name"
        )
    policy, workunit = given
    if not isinstance(policy, ExecutionPolicy):
        if not hasattr(policy, "__index__"):
            raise KernelError(
                f"a policy is an integer, RangePolicy, MDRangePolicy or TeamPolicy, not {policy!r}"
            )
        policy = RangePolicy(0, policy)
    reducer = "Sum"
    # A kernel may have a parameter of that name.
    if "reducer" in arguments and not _may_be_argument(type(arguments["reducer"])):
        arguments = dict(arguments)
        reducer = _reducer_name(operation, arguments.pop("reducer"))
    if operation != "for" and arguments:
        arguments = _without_accumulator(workunit, policy.rank, arguments)
    if isinstance(policy, TeamPolicy):
        policy = with_scratch(policy, workunit, arguments)
    if type(workunit) is MethodType:
        arguments = arguments | _fields(workunit.__self__)
    return Launch(operation, policy, workunit, arguments, initial if reducer == "Sum" else 0, label, reducer)


def _reducer_name(operation: str, given: object) -> str:
    if given is None:
        return "Sum"
    if operation != "reduce":
        raise KernelError(f"parallel_{operation} takes no reducer; only parallel_reduce does")
    return reducers.name_of(given)


def _without_accumulator(workunit: Any, indices: int, arguments: dict[str, Any]) -> dict[str, Any]:
    """Programs for PyKokkos pass `acc=0`, which it ignores. Any other value would mislead, and is refused."""
    code, at = getattr(workunit, "__code__", None), indices + (type(workunit) is MethodType)
    name = code.co_varnames[at] if code is not None and at < code.co_argcount else ""
    if type(given := arguments.get(name)) in (int, float) and given == 0:
        return {key: value for key, value in arguments.items() if key != name}
    return arguments


def with_scratch(policy: TeamPolicy, workunit: object, arguments: dict[str, Any]) -> TeamPolicy:
    """The policy, or a copy with room for what the workunit's `scratch=` asks."""
    mark = language.mark_of(getattr(workunit, "__func__", workunit))
    if mark is None or not mark.scratch:
        return policy
    return scratch.reserve(mark.scratch, policy, arguments, getattr(workunit, "__self__", None))


def attributes(functor: object) -> dict[str, Any]:
    """Those in its slots and its bases' too."""
    values: dict[str, Any] = getattr(functor, "__dict__", {})
    if not hasattr(functor, "__slots__"):
        return values
    slots = (name for base in type(functor).__mro__ for name in vars(base).get("__slots__", ()))
    return {name: getattr(functor, name, None) for name in slots} | values


def _fields(functor: object) -> dict[str, Any]:
    return {
        "self." + name: value for name, value in attributes(functor).items() if _may_be_argument(type(value))
    }


def parallel_for(*given: Any, **arguments: Any) -> None:
    """parallel_for([label,] policy, workunit, **arguments)"""
    (interceptor or run)(make_launch("for", given, arguments))


def parallel_reduce(*given: Any, **arguments: Any) -> Any:
    """parallel_reduce([label,] policy, workunit[, initial], reducer=Sum, **arguments) returns the result."""
    return (interceptor or run)(make_launch("reduce", given, arguments))


def parallel_scan(*given: Any, **arguments: Any) -> Any:
    """parallel_scan([label,] policy, workunit[, initial], **arguments) returns the total."""
    return (interceptor or run)(make_launch("scan", given, arguments))


def execute(space: ExecutionSpace, workload: object) -> None:
    raise KernelError(only_in_stock(f"@pk.workload with @pk.main ({type(workload).__name__})"))
