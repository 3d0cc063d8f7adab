"""Failures as the user sees them, and values that are not there."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Lack


class Refusal(Exception):
    """A failure in pkdb's own words. It is shown without a class name."""


class NotInFile(Refusal):
    """A place's file is there, but not the place."""

    def __init__(self, text: str, lacks: Lack) -> None:
        super().__init__(text)
        self.lacks = lacks


class Unavailable(Refusal):
    """A value was needed that pkdb does not have. It is never guessed."""

    def __init__(self, label: str, reason: str | None = None) -> None:
        super().__init__(f"{label} is {Absent(label, reason)!r}, so it cannot be used")
        self.label = label
        self.reason = reason


def describe(error: BaseException) -> str:
    """One line, as pdb prints after `*** `."""
    if isinstance(error, Refusal):
        return str(error)
    cls = type(error)
    own = cls.__module__ in ("builtins", "__main__") or cls.__name__.startswith("_")
    name = cls.__name__.lstrip("_") if own else f"{cls.__module__}.{cls.__qualname__}"
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{name}: {message}" if message else name


class Opaque:
    """A stand-in for something whose behaviour was not recorded: every operation on it is a clear error."""

    def _unavailable(self) -> Unavailable:
        raise NotImplementedError

    def _refuse(self, *_arguments: object, **_options: object) -> NoReturn:
        raise self._unavailable()

    def __eq__(self, other: object) -> bool:
        if other is None:  # None is always recorded, so this is not it.
            return False
        raise self._unavailable()

    __hash__ = object.__hash__
    __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __call__ = __array__ = _refuse
    __int__ = __float__ = __complex__ = __index__ = __round__ = __neg__ = __pos__ = __abs__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __invert__ = __matmul__ = __rmatmul__ = __pow__ = __rpow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __and__ = __rand__ = __or__ = __ror__ = _refuse


class Absent(Opaque):
    """A missing value inside a container or a scope. It prints as its reason: if none, it is not recorded."""

    def __init__(self, label: str, reason: str | None = None) -> None:
        self._label = label
        self._reason = reason

    def _unavailable(self) -> Unavailable:
        return Unavailable(self._label, self._reason)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise self._unavailable()

    def __repr__(self) -> str:
        return f"<{self._reason or 'not recorded'}>"


def present(value: object) -> object:
    """The value, unless it is absent."""
    if isinstance(value, Absent):
        raise value._unavailable()
    return value


def explain(error: BaseException) -> str:
    """A framework's complaint about a kernel."""
    if getattr(error, "file", None) == "<string>":  # the embedded runtime has found no line of the user's
        return str(getattr(error, "message", error))
    plain = isinstance(error, Refusal | SystemExit) or type(error).__module__ == "pkdb.kokkos"
    return (str(error) if plain else f"{type(error).__name__}: {error}").strip()


def host_variable_refusal(label: str) -> Refusal:
    return Refusal(f"{label} is the host's, and cannot be changed at a kernel stop; change it at a host stop")
