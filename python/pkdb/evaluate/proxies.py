"""What stands for one of the program's objects in an expression, and passes each operation on to it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from pkdb.common.errors import host_variable_refusal

if TYPE_CHECKING:
    from pkdb.protocol.values import Array

# Libraries look for these to reach memory, or to hand a call over.
_PROBED = ("__array", "__torch", "__cuda", "__cupy", "__dlpack")

Path = tuple[Any, ...]
"""How an object was reached with no call: a function of `Host` and its arguments."""


class Host(Protocol):
    """pkdb/evaluate/host.py."""

    def apply(self, function: Any, /, *given: Any, **named: Any) -> Any: ...
    def reach(self, owner: Proxy, step: Callable[[Any, Any], Any], key: Any) -> Any: ...
    def call(self, callee: Proxy, given: tuple[Any, ...], named: dict[str, Any]) -> Any: ...
    def items(self, iterable: Proxy) -> Iterator[Any]: ...
    def locate(self, proxy: Proxy) -> Array | None: ...
    def as_array(self, proxy: Proxy) -> Any: ...
    def store(self, proxy: Proxy, key: Any, value: Any) -> None: ...
    def hash_of(self, proxy: Proxy) -> int: ...
    def show(self, proxy: Proxy, limit: int, pretty: bool, from_view: bool) -> tuple[str, str]: ...
    def brief(self, proxy: Proxy, limit: int) -> tuple[str, str]: ...
    def compute(self, function: Any, /, *given: Any, **named: Any) -> Any: ...


class Handle:
    """A proxy's own state, out of the way of the object's attributes."""

    def __init__(self, host: Host, server: Any, number: int, is_kernel_code: bool) -> None:
        self.host = host
        self.server = server
        self.number = number
        self.is_kernel_code = is_kernel_code
        self.label = "the result"
        self.path: Path | None = None
        self.is_own = False  # The prompt's variables may keep it, and change it.


class Proxy:
    __slots__ = ("__weakref__", "_pkdb")
    __array_ufunc__ = None  # NumPy's operators then leave it to this one's.
    _pkdb: Handle

    def __init__(self, handle: Handle) -> None:
        object.__setattr__(self, "_pkdb", handle)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(_PROBED):
            raise AttributeError(name)
        return self._pkdb.host.reach(self, getattr, name)

    def __getitem__(self, key: Any) -> Any:
        return self._pkdb.host.reach(self, operator.getitem, key)

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        return self._pkdb.host.call(self, given, named)

    def __iter__(self) -> Iterator[Any]:
        return self._pkdb.host.items(self)

    def __hash__(self) -> int:
        return self._pkdb.host.hash_of(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._pkdb.host.as_array(self).__array__(dtype, copy=copy)

    def __reduce_ex__(self, _protocol: Any) -> NoReturn:
        raise TypeError("it is the program's object")

    def __setitem__(self, key: Any, value: Any) -> None:
        self._pkdb.host.store(self, key, value)

    def __setattr__(self, name: str, value: Any) -> None:
        _change(self, f".{name}", setattr, name, value)

    def __delattr__(self, name: str) -> None:
        _change(self, f".{name}", delattr, name)

    def __delitem__(self, key: Any) -> None:
        _change(self, "", operator.delitem, key)


def _change(proxy: Proxy, part: str, function: Callable[..., None], *given: Any) -> None:
    if not proxy._pkdb.is_own:
        raise host_variable_refusal(proxy._pkdb.label + part)
    proxy._pkdb.host.apply(function, proxy, *given)


def _forwarded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda proxy, *others: proxy._pkdb.host.apply(function, proxy, *others)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda proxy, other: proxy._pkdb.host.apply(function, other, proxy)


def _in_place(name: str) -> Callable[..., Any]:
    def update(proxy: Proxy, other: Any) -> Any:
        host, function = proxy._pkdb.host, getattr(operator, f"__i{name}__")
        if proxy._pkdb.is_own:
            return host.apply(function, proxy, other)
        if host.locate(proxy) is None:
            return host.apply(getattr(operator, f"__{name}__"), proxy, other)
        function(host.as_array(proxy), host.as_array(other) if type(other) is Proxy else other)
        return proxy

    return update


for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
    setattr(Proxy, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
    setattr(Proxy, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))
    setattr(Proxy, f"__i{_name}__", _in_place(_name))
for _name in "lt le eq ne gt ge neg pos abs invert index contains".split():  # noqa: SIM905
    setattr(Proxy, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
for _builtin in (len, bool, int, float, complex, str, repr, format, round, divmod, next, reversed, dir):
    setattr(Proxy, f"__{_builtin.__name__}__", _forwarded(_builtin))
