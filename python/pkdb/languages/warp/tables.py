"""The numbers in a variant's probes: as C++ tables for src/probe/warp, and as the engine's `probes`."""

from __future__ import annotations

import ast
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb._core import LAYOUT
from pkdb.agent.numbering import names_and_forms
from pkdb.common.files import real_path
from pkdb.languages import hidden
from pkdb.languages.interface import Missed
from pkdb.languages.warp import shapes

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol
    from pkdb.protocol.orders import CheckKind

NAMESPACE = "pkdb::probe::warp::"
CONSTANT, ASSIGNED, EDITED, VERSION = range(1, 5)  # State in stack.hpp
_MOST_NUMBERS = 0x7FFF
_KNOWN_TYPES = {
    name: f"k{name.capitalize()}"
    for name in ("bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
}

ARITHMETIC: protocol.Arithmetic = {
    "narrowest": "int8",
    "zero_extends": False,
    "floors": True,
    "quotients": {},
    "divides_mixed": False,
    "shifts": "left",
    "constants": ["int32", "int64", "uint64"],
    "constants_adapt": False,
    "compiles_literals": True,
    "extents": "int32",
    "wraps": True,
}


class Wishes(NamedTuple):
    """What a variant is for."""

    backward: bool
    stops: bool  # at breakpoints or steps; only then may the user assign
    checked: bool  # for bounds and watchpoints
    numbers: bool = False  # and for NaN and infinity
    shadows: bool = False  # and for races and unwritten elements


def _indices(function: ast.FunctionDef) -> list[str]:
    """The variables that are given `wp.tid()`."""
    for statement in function.body:
        match statement:
            case ast.Assign([target], ast.Call(ast.Attribute(attr="tid") | ast.Name("tid"))):
                return [ast.unparse(each) for each in getattr(target, "elts", [target])]
    return []


class Source:
    """Where the text of one of Warp's `Adjoint`s lies."""

    def __init__(self, adj: Any) -> None:
        code, node = adj.func.__code__, adj.tree.body[0]
        self.file, self.name = real_path(code.co_filename), adj.fun_name
        # The overloads of a generic function have its text, but not its place. `wp.map` makes up the text.
        self._first = adj.fun_lineno or code.co_firstlineno
        last = max(line or 0 for *_, line in code.co_lines()) - self._first + 1
        is_same = node.name == code.co_name and node.body[-1].lineno <= last <= node.end_lineno
        self._is_written = bool(adj.fun_lineno) or is_same
        self.is_hidden = hidden(code.co_filename) or not self._is_written
        self.lines = range(self.line_of(node), self._first + (node.end_lineno or 1) * self._is_written)
        self.parameters: list[str] = [each.label for each in adj.args]
        stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        ordered = (each.id for each in sorted(stored, key=lambda each: (each.lineno, each.col_offset)))
        self.locals = list(dict.fromkeys([*self.parameters, *ordered]))
        self.indices = _indices(node)

    def line_of(self, node: ast.AST) -> int:
        return int(self._first + (getattr(node, "lineno", 1) - 1) * self._is_written)


class Copy(NamedTuple):
    """Where a frame keeps a variable of one type."""

    state: int
    version: int
    offset: int  # from the end of the states


@dataclass(eq=False)
class Function:
    number: int
    source: Source
    is_kernel: bool
    states: dict[str, list[tuple[str, Copy]]] = field(default_factory=dict)  # each copy after its C++ type
    leaves: list[tuple[str, shapes.Leaf, Copy, bool]] = field(default_factory=list)
    size: int = 0
    given_bytes: int = 0

    def copy_of(self, name: str, kind: Any, ctype: str) -> Copy:
        """With no `ctype`, it is a parameter of the kernel as the agent gives it. Those come first."""
        copies = self.states.setdefault(name, [])
        for known, copy in copies:
            if known == ctype:
                return copy
        copy = Copy(list(self.states).index(name), len(copies), self.size)
        copies.append((ctype, copy))
        self.size += padded_size(kind)
        self.given_bytes = self.given_bytes if ctype else self.size
        self.leaves += [(name + each.path, each, copy, not ctype) for each in shapes.leaves_of(kind)]
        return copy


def padded_size(kind: Any) -> int:
    return -(-shapes.size_of(kind) // 8) * 8


def type_text(dtype: str) -> str:
    return f"pkdb::probe::Type::{_KNOWN_TYPES.get(dtype, 'kOpaque')}"


def extents_text(shape: Collection[int]) -> str:
    return f"{len(shape)}, {{{', '.join(map(str, shape))}}}"


def _number(table: dict[Any, int], key: Any, most: int, what: str) -> int:
    if (number := table.setdefault(key, len(table))) >= most:
        raise Missed(f"it has more than {most} {what}")
    return number


class Tables:
    def __init__(self, kernel: Any, wishes: Wishes, on_gpu: bool) -> None:
        self.kernel, self.wishes, self.on_gpu = kernel, wishes, on_gpu  # The kernel is an `Adjoint`.
        self.functions: list[Function] = []
        self.lacks: dict[CheckKind, str] = {}
        self.definitions: list[str] = []  # of further C++ tables
        self.inputs: list[list[int]] = []  # keys, for each statement and for its gradient
        self.largest, self.smallest = 16, 8  # the bytes of an element that is accessed, and of a number
        self._names: dict[tuple[str, str], int] = {("", ""): 0}  # with the form, if it has one
        self._dtypes: dict[str, set[str]] = {}
        self._sites: dict[tuple[int, int], int] = {}
        self._checks: dict[tuple[str, str], int] = {}
        self._keys: dict[object, int] = {None: 0}

    def function(self, adj: Any) -> Function:
        self.functions.append(Function(len(self.functions), Source(adj), adj is self.kernel))
        return self.functions[-1]

    def site(self, function: Function, line: int) -> int:
        return _number(self._sites, (function.number, line), LAYOUT["kLeaveSite"] - 1, "statements")

    def check(self, name: str, verb: str = "became") -> int:
        return _number(self._checks, (name, verb), _MOST_NUMBERS, "values to check")

    def key(self, *what: object) -> int:
        """As src/probe/origins.hpp has them."""
        return _number(self._keys, what, _MOST_NUMBERS, "values to check")

    def lack(self, why: str, *kinds: CheckKind) -> None:
        self.lacks = dict.fromkeys(kinds, why) | self.lacks

    def _leaf_texts(self, name: str, leaf: shapes.Leaf, place: str) -> Iterator[tuple[str, int]]:
        """With the words that each takes."""

        def text(named: tuple[str, str], variable: str, form: str, shape: tuple[int, ...] = ()) -> str:
            number = _number(self._names, named, _MOST_NUMBERS, "variables")
            first, rest = place.split("|")
            head = f"{{{number}, pkdb::probe::Kind::{variable}, false}}, {NAMESPACE}Form::{form}"
            return f"{{{head}, {first}, {extents_text(shape)}, {rest}}}"

        opaque = f"kOpaque, {type_text('')}, 0, false, 0"
        if (element := leaf.element) is None:
            yield text((name, ""), opaque, "kOpaque"), 0
            return
        rank, is_known = leaf.rank + len(element.shape), element.dtype in _KNOWN_TYPES
        is_own = leaf.form == "kValue" or (leaf.form == "kLocalArray" and self.on_gpu)
        is_record = element.dtype.startswith("[")
        if is_own and is_record:
            yield text((name, ""), opaque, "kOpaque"), 0
            return
        kind = "kScalar" if not rank else "kList" if is_own else "kView"
        writable = leaf.form != "kValue" or (self.wishes.stops and not self.wishes.backward)
        size = 1 if is_record else element.item_size
        variable = f"{kind}, {type_text(element.dtype)}, {rank}, {str(writable).lower()}, {size}"
        yield text((name if is_known else "", ""), variable, leaf.form, element.shape), rank and 1 + 2 * rank
        if is_known:
            self._dtypes.setdefault(name, set()).add(element.dtype)
        else:  # The probes have no name for its type.
            form = json.dumps({"kind": "part", "part": 0, "dtype": element.dtype})
            yield text((name, form), opaque, "kOpaque"), 0

    def _layout_text(self, function: Function) -> str:
        number, start = function.number, -(-len(function.states) // 8) * 8
        leaves = [
            each
            for name, leaf, copy, is_given in function.leaves
            for each in self._leaf_texts(
                name,
                leaf,
                f"{copy.version}, {str(is_given).lower()}|{copy.state}, {start + copy.offset + leaf.offset}",
            )
        ]
        size, rows = start + function.size + 8, "".join(f"  {text},\n" for text, _ in leaves)
        storage = f"{NAMESPACE}Storage<{size}, {len(leaves)}, {sum(words for _, words in leaves)}>"
        return (
            f"static PKDB_TABLE {NAMESPACE}Leaf pkdb_leaves_{number}[] = {{\n{rows}  {{}}}};\n"
            f"static PKDB_TABLE {NAMESPACE}Layout pkdb_layout_{number} = "
            f"{{pkdb_leaves_{number}, {len(leaves)}, {number}, {start}, {function.given_bytes}, {size}}};\n"
            f"using PkdbStorage{number} = {storage};\n"
            f"enum {{ pkdb_start_{number} = {start} }};\n"
        )

    def text(self) -> str:
        inputs = (
            f"static PKDB_TABLE char16_t pkdb_inputs_{number}[] = {{{', '.join(map(str, [*keys, 0]))}}};\n"
            for number, keys in enumerate(self.inputs)
        )
        return "".join([*map(self._layout_text, self.functions), *inputs, *self.definitions])

    def message(self) -> protocol.ThreadProbes:
        """Once there is the `text`."""
        names, forms = names_and_forms(self._names)
        probes: protocol.ThreadProbes = {
            "arithmetic": ARITHMETIC,
            "dtypes": {name: sorted(dtypes) for name, dtypes in self._dtypes.items()},
            "names": names,
            "forms": forms,
            "functions": [self._describe(each) for each in self.functions],
            "sites": [{"function": function, "line": line} for function, line in self._sites],
        }
        if self.wishes.checked:
            probes["checks"] = [{"name": name, "verb": verb} for name, verb in self._checks]
        return probes

    def _describe(self, function: Function) -> protocol.Function:
        source = function.source
        kept = (name.partition(".")[0] for name in function.states if name != "__return__")
        described: protocol.Function = {
            "name": source.name + ".backward" * (self.wishes.backward and function.is_kernel),
            "file": source.file,
            "line": source.lines.start,
            "parameters": source.parameters,
            "locals": list(dict.fromkeys([*source.locals, *kept])) if function.states else [],
            "declared": {},
            "enclosing": None,
            "final_pass": None,
        }
        if function.is_kernel:
            described["indices"] = source.indices
        return described
