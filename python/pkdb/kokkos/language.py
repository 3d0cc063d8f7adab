"""The words of the kernel language: decorators, annotations, and names that only a kernel can call."""

import inspect
import linecache
import math
import os
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from pkdb.kokkos import dtypes
from pkdb.kokkos.errors import KernelError, only_in_stock
from pkdb.kokkos.scratch import Region, scratch_regions
from pkdb.kokkos.spaces import Layout, MemorySpace, Trait


@dataclass(frozen=True)
class Text:
    """A function's file as it was when the function was defined: it may be edited before the first launch."""

    file: str
    lines: list[str]

    @staticmethod
    def of(function: FunctionType) -> "Text":
        name = function.__code__.co_filename
        linecache.checkcache(name)
        lines = linecache.getlines(name, function.__globals__)
        return Text(os.path.realpath(name) if os.path.exists(name) else name, lines)


@dataclass(frozen=True)
class Mark:
    """What a decorator said about a function or a class."""

    decorator: str
    atomic: frozenset[str]  # the views given pk.Trait.Atomic
    text: Text | None  # for a class, that of its __init__
    scratch: tuple[Region, ...]


_marks: weakref.WeakKeyDictionary[Any, Mark] = weakref.WeakKeyDictionary()

# The debugger sets it, to hear of each function and its decorator's name.
on_mark: Callable[[FunctionType, str], None] | None = None


def set_text(function: FunctionType, text: Text) -> None:
    """For a marked function that has been given other code."""
    _marks[function] = replace(_marks[function], text=text)


def mark_of(target: object) -> Mark | None:
    return _marks.get(target) if isinstance(target, FunctionType | type) else None


@dataclass(frozen=True, kw_only=True)
class ViewTypeInfo:
    """Only the trait matters here: the space and the layout are read from the array itself."""

    space: MemorySpace | None = None
    layout: Layout | None = None
    trait: Trait | None = None


def _decorator(name: str) -> Callable[..., Any]:
    def mark(target: Any, views: Mapping[str, object]) -> Any:
        marked = target.__func__ if isinstance(target, staticmethod) else target
        if not isinstance(marked, FunctionType | type):
            raise KernelError(f"@pk.{name} must be applied directly to a def or a class")
        written = inspect.getattr_static(marked, "__init__") if isinstance(marked, type) else marked
        atomic = frozenset(key for key, info in views.items() if getattr(info, "trait", None) is Trait.Atomic)
        asked = views.get("scratch") if name == "workunit" else None
        # A view may be called scratch too.
        regions = () if asked is None or isinstance(asked, ViewTypeInfo) else scratch_regions(asked)
        text = Text.of(written) if isinstance(written, FunctionType) else None
        _marks[marked] = Mark(name, atomic, text, regions)
        if on_mark is not None and isinstance(marked, FunctionType):
            on_mark(marked, name)
        return target

    def decorate(target: Any = None, /, **views: object) -> Any:
        return (lambda later: mark(later, views)) if target is None else mark(target, views)

    decorate.__name__ = decorate.__qualname__ = name
    return decorate


workunit = _decorator("workunit")
function = _decorator("function")
functor = _decorator("functor")
# These four are refused where they are used, so that a module that also has other kernels still loads.
workload = _decorator("workload")
main = _decorator("main")
callback = _decorator("callback")
classtype = _decorator("classtype")


@dataclass(frozen=True)
class Annotation:
    """pk.Acc, pk.View2D or pk.ScratchView1D, with or without its [element type]."""

    kind: str
    rank: int | None = None
    scratch: bool = False
    element: object = None

    def __getitem__(self, element: object) -> "Annotation":
        return replace(self, element=element)

    def __or__(self, other: object) -> Any:
        # Host code annotates its own functions with these too.
        return Any

    __ror__ = __or__

    def __call__(self, *arguments: object) -> NoReturn:
        raise KernelError("this is a type for kernels; on the host, make an array with pk.View")

    def shmem_size(self, *extents: int) -> int:
        """The scratch bytes to reserve for a view of these extents."""
        size = np.dtype(dtypes.dtype_name(self.element or dtypes.float64)).itemsize
        return (int(math.prod(extents)) * size + 7) // 8 * 8


Acc = Annotation("accumulator")
View1D, View2D, View3D, View4D, View5D, View6D, View7D, View8D = (Annotation("view", n) for n in range(1, 9))
ScratchView = Annotation("view", scratch=True)
(
    ScratchView1D,
    ScratchView2D,
    ScratchView3D,
    ScratchView4D,
    ScratchView5D,
    ScratchView6D,
    ScratchView7D,
    ScratchView8D,
) = (Annotation("view", n, scratch=True) for n in range(1, 9))


class TeamMember:
    """The first parameter of a workunit under a TeamPolicy."""


class Timer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.start_time = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self.start_time


def printf(text: str, *values: object) -> None:
    print(text % values, end="")


_ATOMICS = ["add", "and", "div", "lshift", "max", "min", "mod", "mul", "or", "rshift", "sub", "xor"]
KERNEL_ONLY = frozenset(
    [f"atomic_{fetch}{name}" for name in _ATOMICS for fetch in ("", "fetch_")]
    + ["atomic_increment", "atomic_compare_exchange"]
    + ["single", "TeamThreadRange", "TeamThreadMDRange", "ThreadVectorRange"]
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What a kernel may call with no import, and as an attribute of math or of pykokkos.
MATH_FUNCTIONS = _words(
    """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees erf erfc exp exp2 expm1 fabs
    floor fmax fmin fmod gamma hypot isfinite isinf isnan lgamma log log10 log1p log2 pow radians remainder
    round rsqrt sin sinh sqrt tan tanh tgamma trunc"""
)

STOCK_ONLY = _words(
    """BinOp BinOp1D BinOp3D BinSort RandomPool Random_XorShift1024_Pool Random_XorShift64_Pool rand
    cyl_bessel_j0 cyl_bessel_j1 compile_into_module add all any argmax astype broadcast_view col copyto divide
    dot equal expand_dims find_max finfo floor_divide greater hstack iinfo in1d inclusive_scan index linspace
    logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logspace matmul mean multiply negative
    np_matmul positive power ravel reciprocal reshape result_type searchsorted sign square subtract sum
    transpose true_divide unique var"""
)


@dataclass(frozen=True)
class Placeholder:
    """A name of PyKokkos' that the host can import, and cannot call."""

    name: str

    def __call__(self, *arguments: object, **options: object) -> NoReturn:
        if self.name in KERNEL_ONLY:
            raise KernelError(f"pk.{self.name} works only inside a kernel")
        raise KernelError(
            only_in_stock(f"pk.{self.name}" + (" on the host" if self.name in MATH_FUNCTIONS else ""))
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "name":
            raise AttributeError(name)
        return Placeholder(f"{self.name}.{name}")
