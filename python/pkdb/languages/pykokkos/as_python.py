"""Runs a PyKokkos kernel's source as plain Python, in an entry's process.

Its arithmetic and its indexing are then Python's. Iterations run in order, and a team has one thread.
"""

from __future__ import annotations

import builtins
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from pkdb.common.array_objects import as_numpy
from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call, LiveSupport

_IDENTITIES = {
    "Sum": 0,
    "Prod": 1,
    "Min": math.inf,
    "Max": -math.inf,
    "LAnd": 1,
    "LOr": 0,
    "BAnd": -1,
    "BOr": 0,
}
_OPERATORS: dict[str, Any] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "lshift", "rshift", "xor")},
    **{"and": operator.and_, "or": operator.or_, "div": operator.truediv, "min": min, "max": max},
}
_MATHS = {
    **{name: value for name, value in vars(math).items() if callable(value) and name != "pow"},
    **{"fmax": max, "fmin": min, "tgamma": math.gamma, "rsqrt": lambda x: 1 / math.sqrt(x)},
}


class _View:
    """Its elements are Python's numbers, whose arithmetic is not NumPy's."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape

    def __getitem__(self, key: Any) -> Any:
        found = self._array[key]
        return _View(found) if isinstance(found, np.ndarray) else found.item()

    def __setitem__(self, key: Any, value: Any) -> None:
        self._array[key] = value

    def __len__(self) -> int:
        return len(self._array)

    def extent(self, axis: int) -> int:
        return int(self.shape[axis])


class _Scratch:
    def __class_getitem__(cls, element: Any) -> Any:
        dtype = np.int64 if "int" in getattr(element, "__name__", "") else np.float64
        return lambda _memory, *extents: _View(np.zeros(extents, dtype))


def _team(rank: int, size: int) -> SimpleNamespace:
    answers = {"league_rank": rank, "league_size": size, "team_rank": 0, "team_size": 1}
    answers |= dict.fromkeys(("team_barrier", "team_scratch", "thread_scratch"), 0)
    return SimpleNamespace(**{name: lambda *_, answer=answer: answer for name, answer in answers.items()})


def _range(_team: object, *bounds: int) -> Iterator[tuple[int]]:
    return zip(range(*bounds))


def _accumulate(
    indices: Iterable[tuple[Any, ...]], body: Any, total: Any, *last: bool, **arguments: Any
) -> Any:
    """The accumulator is a plain number, so it is read from the function's frame as that returns."""
    code = body.__code__

    def on_event(frame: FrameType, event: str, _result: object) -> None:
        nonlocal total
        if event == "return" and frame.f_code is code:
            total = frame.f_locals[code.co_varnames[len(index) + isinstance(body, MethodType)]]

    outer = sys.getprofile()
    sys.setprofile(on_event)
    try:
        for index in indices:
            body(*index, total, *last, **arguments)
    finally:
        sys.setprofile(outer)
    return total


def _identity(reducer: Any) -> Any:
    if (name := getattr(reducer, "name", "Sum")) not in _IDENTITIES:
        raise Refusal(f"pkdb cannot run a reduction with {name} as Python")
    return _IDENTITIES[name]


def _for(indices: Iterable[tuple[Any, ...]], body: Any, /, **arguments: Any) -> None:
    for index in indices:
        body(*index, **arguments)


def _reduce(
    indices: Iterable[tuple[Any, ...]], body: Any, initial: Any = 0, /, reducer: Any = None, **arguments: Any
) -> Any:
    return _accumulate(indices, body, initial or _identity(reducer), **arguments)


def _scan(indices: Iterable[tuple[Any, ...]], body: Any, initial: Any = 0, /, **arguments: Any) -> Any:
    return _accumulate(indices, body, initial, True, **arguments)


def _atomic(combine: Callable[..., Any]) -> Callable[..., Any]:
    def atomic(view: _View, index: Any, *operands: Any) -> Any:
        key = tuple(index) if isinstance(index, list | tuple) else index
        view[key] = combine(old := view[key], *operands)
        return old

    return atomic


def _vocabulary() -> dict[str, Any]:
    words: dict[str, Any] = {
        "parallel_for": _for,
        "parallel_reduce": _reduce,
        "parallel_scan": _scan,
        "TeamThreadRange": _range,
        "ThreadVectorRange": _range,
        "TeamThreadMDRange": lambda _team, *extents: itertools.product(*map(range, extents)),
        "single": lambda _scope, body: body(),
        "atomic_increment": _atomic(lambda old: old + 1),
        "atomic_compare_exchange": _atomic(lambda old, expected, new: new if old == expected else old),
        "printf": lambda text, *values: print(text % values, end=""),
    }
    words |= {
        f"atomic_{fetch}{name}": _atomic(each)
        for name, each in _OPERATORS.items()
        for fetch in ("", "fetch_")
    }
    words |= {f"ScratchView{rank}D": _Scratch for rank in range(1, 9)}
    words |= {f"{sign}int{bits}": int for sign in ("", "u") for bits in (8, 16, 32, 64)}
    return words | dict.fromkeys(("float", "double", "float32", "float64"), float) | _MATHS


def prepare(language: LiveSupport, call: Call) -> None:
    """The process is of no use for a compiled kernel afterwards."""

    def converted(value: Any) -> Any:
        array = language.describe(value)
        return _View(as_numpy(array)) if array else value.item() if isinstance(value, np.generic) else value

    call.arguments = {name: converted(value) for name, value in call.arguments.items()}
    if isinstance(call.kernel, MethodType):
        for name, value in language.named(call).items():
            if name.startswith("self."):
                object.__setattr__(call.kernel.__self__, name.removeprefix("self."), converted(value))
    vars(sys.modules["pykokkos"]).update(_vocabulary())
    vars(builtins).update({name: each for name, each in _MATHS.items() if not hasattr(builtins, name)})


def run(call: Call) -> Any:
    policy = call.policy
    if hasattr(policy, "league_size"):
        indices: Iterable[Any] = ((_team(rank, policy.league_size),) for rank in range(policy.league_size))
    else:
        indices = itertools.product(*map(range, np.atleast_1d(policy.begin), np.atleast_1d(policy.end)))
    if call.operation == "for":
        return _for(indices, call.kernel, **call.arguments)
    launch = _reduce if call.operation == "reduce" else _scan
    return launch(indices, call.kernel, call.options.get("initial") or 0, **call.arguments)
