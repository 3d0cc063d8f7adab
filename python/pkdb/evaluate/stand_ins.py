"""Stand-ins for a kernel's objects, of which a variant records only a summary. They answer what that can."""

from __future__ import annotations

import functools
import math
import operator
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from pkdb.common.errors import Opaque, Unavailable, host_variable_refusal, present
from pkdb.common.syntax import LANGUAGE_MODULES


class Partial(Opaque):
    """A container that was cut: its true length, and its first items."""

    def __init__(self, label: str, type_name: str, head: Any, length: int) -> None:
        self.label = label
        self.type_name = type_name
        self.head = head
        self.length = length

    def _unavailable(self) -> Unavailable:
        return Unavailable(f"the rest of {self.label}")

    def __len__(self) -> int:  # type: ignore[override]
        return self.length

    def __bool__(self) -> bool:  # type: ignore[override]
        return True

    def __contains__(self, item: object) -> bool:  # type: ignore[override]
        if item in self.head:
            return True
        raise self._unavailable()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        yield from self.head
        raise self._unavailable()

    def __getitem__(self, key: Any) -> Any:  # type: ignore[override]
        if self.type_name in ("set", "frozenset"):
            raise TypeError(f"'{self.type_name}' object is not subscriptable")
        if isinstance(self.head, dict):
            if key not in self.head:
                raise Unavailable(f"{self.label}[{key!r}]")
            return present(self.head[key])
        if isinstance(key, slice):
            steps = range(self.length)[key]
            if steps and max(steps[0], steps[-1]) >= len(self.head):
                raise self._unavailable()
            return (
                self.head[steps.start : None if steps.stop < 0 else steps.stop : steps.step]
                if steps
                else self.head[:0]
            )
        if not -self.length <= operator.index(key) < self.length:
            raise IndexError(f"{self.type_name} index out of range")
        if key % self.length >= len(self.head):
            raise Unavailable(f"{self.label}[{key}]")
        return present(self.head[key % self.length])

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise host_variable_refusal(self.label)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "get" and isinstance(self.head, dict):
            return lambda key, _default=None: self[key]
        raise self._unavailable()

    def __repr__(self) -> str:
        return f"{self.head!r} <the rest of {self.length} not recorded>"


class Summary(Opaque):
    """An object or a module. Each attribute is worked out when it is asked for."""

    # Mangled, so that no attribute of the program's object is hidden.
    __label: str
    __members: dict[str, Callable[[], Any]]
    __text: Callable[[], str]
    __other: Callable[[str], Any] | None  # finds any other attribute

    def __init__(
        self,
        label: str,
        members: dict[str, Callable[[], Any]],
        text: Callable[[], str],
        other: Callable[[str], Any] | None = None,
    ) -> None:
        for name, value in (("label", label), ("members", members), ("text", text), ("other", other)):
            object.__setattr__(self, f"_Summary__{name}", value)

    def _unavailable(self) -> Unavailable:
        return Unavailable(f"the behaviour of {self.__label}")

    def __getattr__(self, name: str) -> Any:
        if name in self.__members:
            return present(self.__members[name]())
        if name.startswith("__") or name == "dtype":  # The last is what NumPy probes for.
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        if self.__other is None:
            raise Unavailable(f"{self.__label}.{name}")
        return self.__other(name)

    def __setattr__(self, name: str, value: object) -> None:
        raise host_variable_refusal(f"{self.__label}.{name}")

    def __delattr__(self, name: str) -> None:
        raise host_variable_refusal(f"{self.__label}.{name}")

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise host_variable_refusal(self.__label)

    def __dir__(self) -> list[str]:
        return list(self.__members)

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return self.__text()


@functools.lru_cache(maxsize=1024)
def object_class(name: str) -> type[Summary]:
    """A Summary class that bears the name of the program's, for `(type: ...)` and for messages."""
    return type(name, (Summary,), {})


@functools.lru_cache(maxsize=4096, typed=True)
def enum_member(class_name: str, name: str, value: Any, plain: bool) -> Any:
    """One object for each member, so that `is` and `==` hold between two variables that have the same one."""
    members = {"name": name, "value": value, "__repr__": lambda _: f"<{class_name}.{name}: {value!r}>"}
    return type(class_name, (type(value),), members)(value) if plain else type(class_name, (), members)()


def kernel_module(
    name: str,
    tile_members: Callable[[], dict[str, Callable[[], Any]]],
    other: Callable[[str], Any] | None = None,
) -> Summary:
    """`tl`, `gl` or `pk`, whose functions mean at the prompt what they do in a kernel."""
    if name in LANGUAGE_MODULES:
        members, other = tile_members(), None
    else:  # Its math functions are C's.
        members = {key: functools.partial(getattr, math, key) for key in dir(math) if key[0] != "_"}
    return object_class("module")(name, members, lambda: f"<module '{name}'>", other)
