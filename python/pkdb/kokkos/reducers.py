"""What `parallel_reduce(..., reducer=...)` takes. They are written in src/compiler/runtime/reducers.hpp."""

from dataclasses import dataclass

from pkdb.kokkos.errors import KernelError

# An accumulator's fields, in the order of the tuple that the launch returns. Without any it is a number.
_FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Sum", "Prod", "Min", "Max", "LAnd", "LOr", "BAnd", "BOr"), ()),
    "MinLoc": ("val", "loc"),
    "MaxLoc": ("val", "loc"),
    "MinMax": ("min_val", "max_val"),
    "MinMaxLoc": ("min_val", "min_loc", "max_val", "max_loc"),
}


@dataclass(frozen=True)
class Reducer:
    name: str
    is_scalar: bool = True


def name_of(given: object) -> str:
    if not isinstance(given, Reducer) or given.name not in _FIELDS:
        choices = ", ".join(f"pk.{name}" for name in _FIELDS)
        raise KernelError(f"{given!r} is not a reducer; use one of {choices}")
    return given.name


def fields_of(name: str) -> tuple[str, ...]:
    return _FIELDS[name]


Sum, Prod, Min, Max, LAnd, LOr, BAnd, BOr, MinLoc, MaxLoc, MinMax, MinMaxLoc = (
    Reducer(name, not fields) for name, fields in _FIELDS.items()
)
