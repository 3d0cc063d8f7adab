"""What live code needs from an adapter."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

from pkdb.common.arrays import Array, describe
from pkdb.common.errors import Refusal
from pkdb.common.introspection import framework_class


@dataclass
class Call:
    """One launch, in the framework's own objects."""

    language: str
    kernel: Any
    policy: Any  # or grid
    arguments: dict[str, Any]
    positional: tuple[Any, ...] = ()
    operation: str = ""  # PyKokkos' "for", "reduce" or "scan"
    space: str = ""  # one of `Language.spaces`
    options: dict[str, Any] = field(default_factory=dict)  # whatever else the language must keep


class Language:
    """An exception from any of these is shown to the user, and the program goes on as it was."""

    name: str
    title: str
    module: str  # whose import makes the adapter register it
    spaces: tuple[str, ...] = ()
    after_reload = ""  # what the user should know then
    runs_host_code = False  # whether a launch may call functions of the program's that are not kernel code

    def function_of(self, kernel: object) -> FunctionType | None:
        """The user's function in a kernel of this language."""
        raise NotImplementedError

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

    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        """Why `new` cannot stand in for `old`. Without a call, only what is certain."""
        raise NotImplementedError

    def prepare(self, call: Call) -> None:
        """Compiles the launch's kernel, and runs nothing."""
        raise NotImplementedError

    # reload

    def written_in(self, tree: ast.Module) -> list[ast.FunctionDef]:
        """A file's functions that can be reloaded, though breakpoints do not take them for kernel code."""
        return []

    def discover(self) -> None:
        """Adds those that are defined to `Live.definitions`, if no decorator has."""

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        """The function has new code, from a file of these lines: forgets what was built from it."""
        raise NotImplementedError

    def rebuild(self, function: FunctionType) -> None:
        """Raises if the renewed kernel does not compile for the types of its earlier launches."""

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

    def gpu_of(self, call: Call) -> str | None:
        """Where it runs: "cuda", "hip", or None for the CPU."""
        raise NotImplementedError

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

    def run(self, call: Call) -> Any:
        raise NotImplementedError


def explain(error: BaseException) -> str:
    """A framework's complaint about a kernel."""
    if getattr(error, "file", None) == "<string>":  # the embedded runtime has found no line of the user's
        return str(getattr(error, "message", error))
    plain = isinstance(error, Refusal | SystemExit) or type(error).__module__ == "pkdb.kokkos"
    return (str(error) if plain else f"{type(error).__name__}: {error}").strip()
