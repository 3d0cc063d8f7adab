"""All that pkdb asks of a kernel language.

A language is a folder beside this file, named in `pkdb.languages.NAMES`. Each step is of use alone.

1. Its `__init__` has a `LANGUAGE`, which finds kernels in source text and lists the hooks on the framework.
2. A hook (see pkdb.common.patching) makes a `Kernel` for each kernel and a `Launch` for each launch, and
   hands that to the `Launcher` (pkdb.agent.launcher). Hangs and faults then name their launch.
3. For breakpoints, checks and watchpoints it builds a `Variant` when the launcher asks for one.
4. For hotswap, reload, `compare`, going back and captures it has a `LiveSupport`.

A language decides nothing about stops, checks, graphs or what the user is told. The launcher does.
"""

from __future__ import annotations

import ast
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pkdb.common.arrays import Array, describe
from pkdb.common.errors import Refusal, explain
from pkdb.common.introspection import framework_class

if TYPE_CHECKING:
    from pkdb.common.accesses import Vocabulary
    from pkdb.common.control_block import ControlBlock
    from pkdb.protocol.basics import Device
    from pkdb.protocol.launches import LaunchKind, PolicyKind
    from pkdb.protocol.orders import Breakpoint, CheckKind
    from pkdb.protocol.probes import Probes
    from pkdb.protocol.repeats import Ending, Errand
    from pkdb.protocol.values import Names

# 1. What is known without the framework.

AT_START = "pkdb"
"""A hook on this module runs before the program does."""


class Hook(NamedTuple):
    """Calls `function(module, launcher)` once the program has imported a module. Only then is it loaded."""

    module: str
    function: str  # as "FILE.NAME", in the language's folder
    otherwise: str = "Its kernels run undebugged."  # what the user loses if the module lacks what it needs


class Language(NamedTuple):
    """Every run imports it, so it must import neither the framework nor the folder's heavy parts."""

    package: str  # the framework's, whose frames are hidden
    kernel_functions: Callable[[ast.Module], list[ast.FunctionDef]]  # a file's, with all that they nest
    hooks: Sequence[Hook]
    excuse: Callable[[], str] = str  # what to say in place of a hook's `otherwise`, if anything


# 2. Kernels and launches.

Policy = tuple["PolicyKind", Sequence[int], Sequence[int]]
"""A launch's `kind`, `begin` and `end`."""
UNKNOWN_POLICY: Policy = ("unknown", (), ())


class Where(NamedTuple):
    """One build of a kernel. Make it once: the ring takes it as it is."""

    kernel: str
    file: str
    line: int
    device: Device
    space: str
    library: str


class Scope(NamedTuple):
    """A function that a launch may run."""

    file: str
    lines: Collection[int]
    names: frozenset[str]  # the variables that are the kernel's on those lines
    globals: dict[str, Any]


ADVANCED_CHECKS: Mapping[CheckKind, str] = {"race": "it has no race check", "init": "it has no init check"}
"""What a language lacks until it says otherwise."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Kernel:
    """What is kept about a kernel between launches, for all its builds."""

    names: tuple[str, ...]  # the one to show, then any others by which `set check` may know it
    find_scopes: Callable[[], Sequence[Scope]]  # not called until there is a breakpoint in some kernel
    traced: bool = False  # plain Python functions become part of it, so a host breakpoint may be its too
    obstacle: str = ""  # why it can have no variant, as a clause
    # The tests that no variant has, and why.
    lacks: Mapping[CheckKind, str] = field(default_factory=lambda: ADVANCED_CHECKS)
    inner: Sequence[Kernel] = ()  # for native host code: the kernels that it launches
    # For testing pkdb: unless 0, every launch runs a variant, on a control block of so many zeros if need be.
    idle_block_bytes: int = 0

    # The launcher's. While `idle_at == session.epoch` and `sys.gettrace()` is None, it would only count and
    # record a launch. A language in a hurry may then do both itself, with `Launcher.recorder`.
    count: int = 0  # `$launch`
    idle_at: int = -1
    breakpoints: tuple[int, list[tuple[Breakpoint, Scope]]] = (-1, [])  # after their table's version

    def launch_kind(self) -> LaunchKind:
        return "no_variant" if self.obstacle else "no_bounds" if "bounds" in self.lacks else "plain"


class Plan(NamedTuple):
    """Why a launch needs a variant."""

    step: bool
    terms: Names  # the parts of the conditions that name only host variables
    skipped: list[int]  # the breakpoints that cannot hit
    checked: bool = False  # it needs the checked variant
    followed: bool = True  # by the engine; not if only `Kernel.idle_block_bytes` asks for a variant
    functions: tuple[object, ...] = ()  # the built-in ones that the conditions call
    repeats: bool = True  # The conditions take nothing from the host but `terms` and `functions`.


class Repetition(Protocol):
    """What lets a launch run again (pkdb.live.repeatable). `running` is an agent's `DebugLaunch`."""

    errand: Errand | None  # of the run under way, if it is a repeat

    def admit(self, running: Any) -> bool:
        """Tells it its errand. False if it is not to be followed."""

    def keep(self, plan: Plan) -> bytes:
        """Takes the snapshot, if that is still to do. Returns the `obstacle` of a `Posted`, as JSON."""

    def ended(self, running: Any, ending: Ending) -> None: ...


@dataclass(eq=False)
class Launch:
    kernel: Kernel
    policy: Policy
    arguments: dict[str, Any]
    gpu: Device | None = None  # None where no graph can capture it, as on the CPU
    prefix: str = ""  # of the arguments' names, such as "self."
    detail: str = ""  # for a diagnosis, such as an autotuner's choice
    is_captured: bool = field(default=False, kw_only=True)  # it is known to go into a graph

    # The launcher's.
    count: int = 0
    is_missed: bool = False
    repetition: Repetition | None = field(default=None, kw_only=True)

    def kind(self) -> LaunchKind:
        return "captured" if self.is_captured else self.kernel.launch_kind()

    def take_back(self) -> None:
        """It has been planned, but is to be planned again."""
        self.kernel.count, self.is_missed = self.count - 1, False

    def arrays(self) -> Iterable[object]:
        """The arguments, with the arrays inside them brought out, as pkdb.common.arrays can describe them."""
        return self.arguments.values()

    def stream(self) -> int | None:
        """The driver's handle. None if it is not known."""
        return None

    def as_call(self) -> Call | None:
        """As the program could have written it. Without this it cannot be repeated."""
        return None


# 3. Variants.


class Missed(Exception):
    """A launch must do without its variant, of which nothing has run. The text says why, as a clause."""


class Variant(ABC):
    """A build with probes (src/probe), for one launch."""

    where: Where
    build: object  # Launches that have this very object have the same `probes`, but for their `arrays`.
    policy: Policy | None = None  # if the probes count threads otherwise than the launch's policy does
    is_outer = False  # it is native host code, whose own launch encloses those that it makes
    own_bytes = 0  # the control block ends in so many, for the language's use

    @abstractmethod
    def probes(self) -> Probes:
        """It is not asked of a launch that repeats an earlier one."""

    def arrays_json(self) -> bytes:
        """The `arrays` of its probes, which are all that a repeat may change."""
        return b"[]"

    @abstractmethod
    def attach(self, block: ControlBlock) -> None:
        """Lets the probes find the launch's control block. It may raise Missed."""

    def detach(self) -> None:
        """The launch is over."""

    def declined(self) -> None:
        """It is not to run after all."""


class DirectLaunch(Launch, ABC):
    """One that a hook can make itself, and so can leave wholly to `Launcher.run`."""

    @abstractmethod
    def build_ordinary(self) -> tuple[Where, Callable[[], Any]]:
        """With the call that makes the launch."""

    @abstractmethod
    def build_variant(self, plan: Plan) -> tuple[Variant, Callable[[], Any]] | None:
        """Likewise. It and the call may raise Missed. None if the user has been told why there is none."""

    def run_checked(self, plan: Plan, in_variant: Callable[[], Any]) -> Any:
        """A language that has a cheaper way to check it calls `in_variant` only if there is more to do."""
        return in_variant()


# 4. Live code.


@dataclass
class Call:
    """One launch, in the framework's own objects."""

    language: str
    kernel: Any
    policy: Any  # or grid
    arguments: dict[str, Any]
    positional: tuple[Any, ...] = ()
    operation: str = ""  # PyKokkos' "for", "reduce" or "scan"
    space: str = ""  # one of `LiveSupport.spaces`
    options: dict[str, Any] = field(default_factory=dict)  # whatever else the language must keep


class LiveSupport(ABC):
    """What hotswap, reload and side-by-side launches need. A hook gives one to `Live.add`.

    An exception from any of these methods is shown to the user, and the program goes on as it was.
    """

    name: str
    title: str
    module: str  # whose import makes the adapter register it
    spaces: tuple[str, ...] = ()
    after_reload = ""  # what the user should know then
    runs_host_code = False  # whether a launch may call functions of the program's that are not kernel code

    @abstractmethod
    def function_of(self, kernel: object) -> FunctionType | None:
        """The user's function in a kernel of this language."""

    def is_listed(self, function: FunctionType) -> bool:
        """Whether `kernels` is to list this function, which the user may call to make a launch."""
        return True

    def unrecorded_launches(self) -> Iterable[tuple[Where, int]]:
        """For `kernels`: how many of each build's, so far, were too brief to be entered in the ring."""
        return ()

    def code_of(self, function: FunctionType) -> Any:
        """As the user wrote it."""
        return function.__code__

    def explain(self, error: BaseException) -> str:
        """The framework's complaint about a kernel. Ask before its code is changed again."""
        return explain(error)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise Refusal(self.explain(error)) from None

    # hotswap

    @abstractmethod
    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        """Why `new` cannot stand in for `old`. Without a call, only what is certain."""

    @abstractmethod
    def prepare(self, call: Call) -> None:
        """Compiles the launch's kernel, and runs nothing."""

    # reload

    def written_in(self, tree: ast.Module) -> list[ast.FunctionDef]:
        """A file's functions that can be reloaded, though breakpoints do not take them for kernel code."""
        return []

    def discover(self) -> None:
        """Adds those that are defined to `Live.definitions`, if no decorator has."""

    @abstractmethod
    def renew(self, function: FunctionType, lines: list[str]) -> None:
        """The function has new code, from a file of these lines: forgets what was built from it."""

    def rebuild(self, function: FunctionType) -> None:
        """Raises if the renewed kernel does not compile for the types of its earlier launches."""

    # Repeats

    vocabulary: Vocabulary | None = None  # Without one, a kernel is taken to read and write every array.
    indexes_by_dimension = False  # whether one index for each dimension of an argument gives an element

    def memory_of(self, value: object, launch: Launch) -> Array | None:
        """As `describe`, but where that launch's kernel finds it, and up to date there."""
        return self.describe(value)

    # Side-by-side launches, in the program's process

    def is_launcher(self, callee: object) -> bool:
        """Whether `callee(...)` or `callee[...](...)` is a launch."""
        return self.function_of(callee) is not None

    def standing_in(self, call: Call, kernel: Any) -> Call:
        """For `compare`: the same launch with another kernel."""
        if reason := self.misfit(call.kernel, kernel, call):
            raise Refusal(reason)
        return replace(call, kernel=kernel)

    def make_call(self, kernel: Any, operation: str, policy: Any, arguments: dict[str, Any]) -> Call:
        raise Refusal(f"parallel_launch does not take {self.title} kernels; stop on a launch and use compare")

    def provided_names(self) -> dict[str, Any]:
        """What an entry's expressions may use without the program having imported it."""
        return {}

    def space_of(self, value: object) -> str | None:
        """The name of the framework's own object for a space."""
        return None

    @abstractmethod
    def gpu_of(self, call: Call) -> str | None:
        """Where it runs: "cuda", "hip", or None for the CPU."""

    def describe_space(self, call: Call) -> str:
        return call.space

    def named(self, call: Call) -> dict[str, Any]:
        """All that the kernel is given, by the names that it knows."""
        function = self.function_of(call.kernel)
        names = self.code_of(function).co_varnames if function else ()
        return dict(zip(names, call.positional, strict=False)) | call.arguments

    def portable(self, call: Call) -> Call:
        """The same launch, without what belongs to this process."""
        return call

    def reduce(self, value: object) -> Any:
        """As `__reduce__`, for those of the framework's objects that do not pickle."""
        return NotImplemented

    def only_reads(self, method: FunctionType) -> bool:
        """Whether the framework takes types from the annotations in this host method."""
        return False

    def describe(self, value: object) -> Array | None:
        """None unless it is an array."""
        found = describe(value)
        is_number = found and not found.shape and isinstance(value, framework_class("numpy", "ndarray"))
        return None if is_number else found

    def before_writing(self, value: object) -> None:
        """The memory that `describe` gave is about to be changed."""

    # Side-by-side launches, in an entry's process

    def environment(self, call: Call) -> dict[str, str | None]:
        """What to set, or with None to remove."""
        return {}

    def set_up(self, call: Call) -> None:
        """Before anything else of the call is loaded. Only `space` and `options` are there."""

    def declare(self, function: FunctionType, lines: list[str], launchable: bool) -> None:
        """Does for a function that has come from the program what its decorator did there."""

    def make_array(self, array: Array) -> Any:
        from pkdb.common import array_objects

        return array_objects.make(array)

    def collect(self, value: Any, array: Array) -> None:
        """If what `make_array` gave has memory of its own, copies that back."""

    def warm_up(self, call: Call) -> None:
        """Does all that should not count in the launch's time."""
        self.prepare(call)

    @abstractmethod
    def run(self, call: Call) -> Any:
        """The timed launch."""
