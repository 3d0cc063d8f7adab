"""Random functions of the kernel language, each with a reference written in plain Python.

The two texts are generated side by side. The reference spells out C++'s rules by itself (promotion, division
towards zero, wrapping on a narrow store) and shares nothing with the translator. It raises Undefined where
C++ defines no result, and those inputs are not run.
"""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

ANNOTATIONS = {
    "bool": "bool",
    "int8": "pk.int8",
    "uint16": "pk.uint16",
    "int32": "int",
    "uint32": "pk.uint32",
    "int64": "pk.int64",
    "float32": "pk.float",
    "float64": "float",
}
_ORDER = list(ANNOTATIONS)
PARAMETERS = {"a": "int32", "b": "int64", "c": "uint32", "x": "float64", "y": "float32"}


class Undefined(Exception):
    pass


def store(dtype: str, value: Any) -> Any:
    if dtype == "bool":
        return int(value != 0)
    if dtype.startswith("float"):
        if not abs(value) < 1e30:
            raise Undefined
        return float(np.int64(value).astype(dtype) if isinstance(value, int) else np.dtype(dtype).type(value))
    limits = np.iinfo(dtype)
    if isinstance(value, float) and not limits.min <= math.trunc(value) <= limits.max:
        raise Undefined
    return (math.trunc(value) - limits.min) % 2**limits.bits + limits.min


def exact(dtype: str, value: Any) -> Any:
    """The result of arithmetic: signed integers may not overflow."""
    if dtype.startswith("int") and store(dtype, value) != value:
        raise Undefined
    return store(dtype, value)


def quotient(a: Any, b: Any) -> Any:
    if b == 0:
        raise Undefined
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a: int, b: int) -> int:
    if b == -1:  # the most negative number would trap
        raise Undefined
    return a - quotient(a, b) * b


REFERENCE_GLOBALS = {
    "store": store,
    "exact": exact,
    "quotient": quotient,
    "remainder": remainder,
    "math": math,
}


class Term(NamedTuple):
    kernel: str
    reference: str
    dtype: str

    def to(self, dtype: str) -> str:
        return f"store({dtype!r}, {self.reference})"

    @property
    def is_real(self) -> bool:
        return self.dtype.startswith("float")


def _common(*terms: Term) -> str:
    return max("int32", *(term.dtype for term in terms), key=_ORDER.index)


def _binary(sign: str, left: Term, right: Term) -> Term:
    dtype = "float64" if sign == "/" else _common(left, right)
    kernel, a, b = f"({left.kernel} {sign} {right.kernel})", left.to(dtype), right.to(dtype)
    if sign in ("<", "<=", "==", "!=", ">"):
        return Term(kernel, f"int({a} {sign} {b})", "bool")
    if sign in ("and", "or"):
        return Term(kernel, f"int(bool({left.reference} {sign} {right.reference}))", "bool")
    if sign == "//":
        result = "int64" if dtype in ("uint32", "int64") else "int32"
        return Term(kernel, f"store({result!r}, exact({dtype!r}, quotient({a}, {b})))", result)
    reference = {"/": f"quotient({a}, {b})", "%": f"remainder({a}, {b})"}.get(sign, f"{a} {sign} {b}")
    return Term(kernel, f"exact({dtype!r}, {reference})", dtype)


class Generator:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._kernel: list[str] = []
        self._reference: list[str] = []
        self._made = 0

    def function(self, name: str) -> tuple[str, str]:
        """The text of a @pk.function of PARAMETERS that returns a float, and that of its reference."""
        self._kernel = [
            "@pk.function",
            f"def {name}({', '.join(f'{n}: {ANNOTATIONS[t]}' for n, t in PARAMETERS.items())}) -> float:",
        ]
        self._reference = [f"def {name}({', '.join(PARAMETERS)}):"]
        scope = self._block({n: Term(n, n, dtype) for n, dtype in PARAMETERS.items()}, 1, 5, in_loop=False)
        total = Term("0.0", "0.0", "float64")
        for variable in scope.values():
            total = _binary("+", total, variable)
        self._emit(1, f"return {total.kernel}", f"return {total.reference}")
        return "\n".join(self._kernel) + "\n", "\n".join(self._reference) + "\n"

    def _emit(self, depth: int, kernel: str, reference: str) -> None:
        self._kernel.append("    " * depth + kernel)
        self._reference.append("    " * depth + reference)

    def _block(self, outer: dict[str, Term], depth: int, length: int, in_loop: bool) -> dict[str, Term]:
        scope, choose = dict(outer), self._random.choice
        for _ in range(length):
            kind = choose(["declare", "assign", "update"] + ["if", "for"] * (depth < 3) + ["leave"] * in_loop)
            value, target = self._term(scope, 2), choose([v for n, v in scope.items() if n[0] != "k"])
            self._made += 1
            if kind == "declare":
                # Few names, so that inner blocks shadow outer ones. The reference gives each its own.
                name, dtype = choose("pqrs"), choose(_ORDER)
                scope[name] = Term(name, f"v{self._made}", dtype)
                declaration = f"{name}: {ANNOTATIONS[dtype]} = {value.kernel}"
                self._emit(depth, declaration, f"v{self._made} = {value.to(dtype)}")
            elif kind in ("assign", "update"):
                sign = choose("+-*") if kind == "update" else ""
                result = _binary(sign, target, value) if sign else value
                statement = f"{target.kernel} {sign}= {value.kernel}"
                self._emit(depth, statement, f"{target.reference} = {result.to(target.dtype)}")
            elif kind == "leave":
                word = choose(["break", "continue"])
                self._emit(depth, f"if {value.kernel}: {word}", f"if {value.reference}: {word}")
            elif kind == "if":
                self._emit(depth, f"if {value.kernel}:", f"if {value.reference}:")
                self._block(scope, depth + 1, 2, in_loop)
                self._emit(depth, "else:", "else:")
                self._block(scope, depth + 1, 1, in_loop)
            else:
                index = f"k{self._made}"
                head = f"for {index} in range({choose(['3', '1, 4', '5, 0, -2', '2, 2', '-3, 4, 3'])}):"
                self._emit(depth, head, head)
                self._block({**scope, index: Term(index, index, "int32")}, depth + 1, 2, in_loop=True)
        return scope

    def _term(self, scope: dict[str, Term], depth: int) -> Term:
        choose = self._random.choice
        if depth == 0:
            number = choose([1, 2, 3, 7, 100, 0.5, 0.1, 2.75])
            constant = Term(str(number), str(number), "int32" if isinstance(number, int) else "float64")
            return choose([constant, constant, *scope.values()])
        left, right = self._term(scope, depth - 1), self._term(scope, self._random.randrange(depth))
        one, both = _common(left), _common(left, right)
        real = "float32" if left.dtype == "float32" else "float64"
        signs = ["+", "-", "*", "+", "-", "*", "/", "//", "<", "<=", "==", "!=", ">", "and", "or"]
        if not (left.is_real or right.is_real):
            signs += ["%", "%"] + ["&", "|", "^"] * (left.dtype != "bool")
        forms: list[Callable[[], Term]] = [
            lambda: Term(f"(-{left.kernel})", f"exact({one!r}, -{left.reference})", one),
            lambda: Term(f"(not {left.kernel})", f"int(not {left.reference})", "bool"),
            lambda: Term(f"abs({left.kernel})", f"exact({one!r}, abs({left.reference}))", one),
            lambda: Term(f"int({left.kernel})", left.to("int32"), "int32"),
            lambda: Term(f"float({left.kernel})", left.to("float32"), "float32"),
            lambda: Term(f"math.floor({left.kernel})", f"float(math.floor({left.to(real)}))", real),
            lambda: Term(
                f"min({left.kernel}, {right.kernel})", f"min({left.to(both)}, {right.to(both)})", both
            ),
        ]
        return choose(forms)() if self._random.random() < 0.3 else _binary(choose(signs), left, right)
