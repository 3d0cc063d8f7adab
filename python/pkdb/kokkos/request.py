"""Turns a workunit and the functions that it reaches into the input of the translator."""

import ast
import inspect
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from pkdb.common.verbatim import TAKES_CALLER
from pkdb.kokkos import language
from pkdb.kokkos.errors import KernelError, only_in_stock
from pkdb.kokkos.language import Text
from pkdb.kokkos.names import Names, Symbol, chain
from pkdb.kokkos.trees import definition_of, local_names

_SKIPPED_FIELDS = ("ctx", "kind", "type_comment")


class Source(NamedTuple):
    file: str
    tree: ast.FunctionDef


class Program:
    """A workunit and every @pk.function that it can reach. `rewritten` replaces their trees, in order."""

    def __init__(self, workunit: object, rewritten: Sequence[ast.FunctionDef] = ()) -> None:
        self.owner = type(workunit.__self__) if isinstance(workunit, MethodType) else None
        self.workunit = _plain_workunit(workunit)
        self.sources: list[Source] = []
        self.functions: list[Symbol] = []
        self._reached = [self.workunit]
        self.methods = {0} if self.owner else set()
        for index, function in enumerate(self._reached):  # grows as calls are found
            text = _text_of(function)
            tree = rewritten[index] if index < len(rewritten) else definition_of(function, text)
            self.sources.append(Source(text.file, tree))
            writer = _TreeWriter(self, function, tree, index in self.methods)
            self.functions.append({"index": index, "file": text.file, "tree": writer.write(tree)})

    def number(self, function: FunctionType) -> int:
        if function not in self._reached:
            self._reached.append(function)
        return self._reached.index(function)

    def atomic_names(self) -> set[str]:
        """The arguments and fields that a decorator gives pk.Trait.Atomic."""
        mark = language.mark_of(self.workunit)
        names = set(mark.atomic if mark else ())
        for owner in self.owner.__mro__ if self.owner else ():
            if mark := language.mark_of(owner):
                names.update(f"self.{name}" for name in mark.atomic)
        return names

    def field_annotations(self) -> dict[str, Symbol]:
        """From `self.x: T = ...` in the functor's constructors."""
        annotations = {}
        for owner in reversed(self.owner.__mro__ if self.owner else ()):
            constructor = vars(owner).get("__init__")
            if not isinstance(constructor, FunctionType):
                continue
            mark = language.mark_of(owner)
            try:
                tree = definition_of(constructor, mark.text if mark and mark.text else Text.of(constructor))
            except KernelError:
                continue  # generated, as a dataclass's is: the fields' values give their types
            names = Names(constructor, self.number)
            self_name = constructor.__code__.co_varnames[:1]
            for node in ast.walk(tree):
                parts = chain(node.target) if isinstance(node, ast.AnnAssign) else None
                if isinstance(node, ast.AnnAssign) and parts and tuple(parts[:-1]) == self_name:
                    annotations[f"self.{parts[-1]}"] = names.annotation(node.annotation)
        return annotations


def _plain_workunit(workunit: object) -> FunctionType:
    function = workunit.__func__ if isinstance(workunit, MethodType) else workunit
    name = getattr(function, "__name__", None)
    if name == "<lambda>":
        raise KernelError(only_in_stock("a lambda as a workunit"))
    mark = language.mark_of(function)
    if not isinstance(function, FunctionType) or mark is None or mark.decorator != "workunit":
        raise KernelError(
            f"{name or repr(workunit)} is not a workunit; launch a function that has @pk.workunit"
        )
    return function


def _text_of(function: FunctionType) -> Text:
    mark = language.mark_of(function)
    return mark.text if mark and mark.text else Text.of(function)


class _TreeWriter:
    """Writes one function's tree as JSON values. A name that is not local gets its meaning as "global"."""

    def __init__(
        self, program: Program, function: FunctionType, tree: ast.FunctionDef, is_method: bool
    ) -> None:
        self._program = program
        self._names = Names(function, program.number)
        self._names.remember_signature(definition_of(function, _text_of(function)))
        self._locals: set[str] = set()
        positional = (*tree.args.posonlyargs, *tree.args.args)
        self._self = positional[0].arg if is_method and positional else None

    def write(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.write(item) for item in node]
        if not isinstance(node, ast.AST):
            return node if node is None or isinstance(node, str | int) else repr(node)
        return {"kind": type(node).__name__, "line": getattr(node, "lineno", 0), **self._fields(node)}

    def _fields(self, node: ast.AST) -> Symbol:
        if isinstance(node, ast.FunctionDef):
            return self._function(node)
        if isinstance(node, ast.Constant):
            return {"type": type(node.value).__name__, "text": _constant_text(node.value)}
        if isinstance(node, ast.Lambda):
            return {"refusal": only_in_stock("a lambda")}
        if isinstance(node, ast.AnnAssign):
            annotation = self._names.annotation(node.annotation)
            return {
                "target": self.write(node.target),
                "annotation": annotation,
                "value": self.write(node.value),
            }
        parts = chain(node)
        if parts and parts[0] not in self._locals:
            # The translator follows nothing beneath a global but its spelling.
            return {"global": self._names.symbol(parts), "kind": "Name", "id": ".".join(parts)}
        fields = {
            name: self.write(value) for name, value in ast.iter_fields(node) if name not in _SKIPPED_FIELDS
        }
        if parts and len(parts) == 2 and parts[0] == self._self:
            fields["global"] = self._method(parts)
        if isinstance(node, ast.Call):
            callee = fields["func"]["value"] if isinstance(node.func, ast.Subscript) else fields["func"]
            if (callee.get("global") or {}).get("scratch"):
                fields["type"] = self._names.annotation(node.func)
        return fields

    def _function(self, node: ast.FunctionDef) -> Symbol:
        outer = self._locals
        self._locals = outer | local_names(node)
        given = node.args
        positional = [*given.posonlyargs, *given.args]
        defaults = [None] * (len(positional) - len(given.defaults)) + [*given.defaults, *given.kw_defaults]
        parameters = [
            {
                "name": parameter.arg,
                "line": getattr(parameter, "lineno", node.lineno),
                "annotation": parameter.annotation and self._names.annotation(parameter.annotation),
                "default": default is not None,
            }
            for parameter, default in zip(positional + given.kwonlyargs, defaults, strict=True)
        ]
        body = self.write(node.body)
        self._locals = outer
        return {
            "name": node.name,
            "parameters": parameters,
            "variadic": bool(given.vararg or given.kwarg),
            "decorated": bool(node.decorator_list),
            "takes_caller": hasattr(node, TAKES_CALLER),
            "returns": node.returns and self._names.annotation(node.returns),
            "body": body,
        }

    def _method(self, parts: list[str]) -> Symbol | None:
        member = inspect.getattr_static(self._program.owner, parts[1], None)
        function = member.__func__ if isinstance(member, staticmethod) else member
        if not isinstance(function, FunctionType):
            return None
        symbol = self._names.callable_symbol(function, ".".join(parts))
        if "function" in symbol and function is member:
            self._program.methods.add(int(symbol["function"]))
            symbol["method"] = True
        return symbol


def _constant_text(value: object) -> str:
    if isinstance(value, complex):
        return repr(value.imag)
    if isinstance(value, int) and value.bit_length() > 64:
        return str(2**64)  # refused either way, and Python will not print an integer of any length
    return value if isinstance(value, str) else repr(value)
