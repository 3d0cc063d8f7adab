"""Works out where in memory `ARRAY[INDEX]` lies, for `watch`. The agent and the evaluator both use it."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pkdb.common import syntax
from pkdb.common.errors import Refusal

if TYPE_CHECKING:
    from pkdb.evaluate.scope import Context
    from pkdb.protocol.evaluator import Locate, Located
    from pkdb.protocol.values import StridedMemory


def locate(context: Context, request: Locate) -> Located:
    """The evaluator's request."""
    from pkdb.evaluate import rewriting
    from pkdb.evaluate.arrays import MemoryArray
    from pkdb.evaluate.proxies import Proxy
    from pkdb.evaluate.scope import Scope

    def describe(value: object) -> dict[str, Any] | None:
        if type(value) is Proxy and context.host.locate(value):
            value = context.host.as_array(value)
        if not isinstance(value, MemoryArray):
            return None
        if value.flavour == "list" or value.space == "shared":
            raise Refusal(f"{value.label} is private to a thread or a team, so it cannot be watched")
        keys = ("address", "space", "shape", "strides")
        return {key: getattr(value, key) for key in keys} | {"element_bytes": value.itemsize}

    scope = Scope(context, request["scope"])
    found = find_elements(request["expression"], lambda node: rewriting.evaluate(node, scope), describe)
    if "arithmetic" in request["scope"]:  # It refuses a computed negative index, as `print` does.
        rewriting.evaluate(syntax.parse_expression(request["expression"]), scope)
    return found


def find_elements(
    expression: str,
    evaluate: Callable[[ast.expr], Any],
    describe: Callable[[object], Mapping[str, Any] | None],
) -> Located:
    """The reply to `locate`. `describe` gives an array's address, space, shape, strides and element_bytes."""
    root = syntax.parse_expression(expression)
    subscripts: list[ast.Subscript] = []
    while isinstance(root, ast.Subscript):
        subscripts.insert(0, root)
        root = root.value
    # In `views[2][17]` the first subscript is a list's.
    value, name = evaluate(root), syntax.source_of(root)
    while (array := describe(value)) is None:
        if not subscripts:
            raise Refusal(f"{name} is not an array in the program's memory; watch takes ARRAY[INDEX]")
        step = subscripts.pop(0)
        value, name = value[_index(step.slice, evaluate)], syntax.source_of(step)

    whole: StridedMemory = {"address": array["address"], "shape": array["shape"], "strides": array["strides"]}
    elements, text = whole, name
    for step in subscripts:
        index = _index(step.slice, evaluate)
        parts = index if isinstance(index, tuple) else (index,)
        elements = _select(elements, parts, text)
        text += "[" + ", ".join(map(_spelt, parts)) + "]"
    if 0 in elements["shape"]:
        raise Refusal(f"{text} has no elements")
    return {
        "text": text,
        "name": name,
        "chained": len(subscripts) > 1,
        "space": array["space"],
        "element_bytes": array["element_bytes"],
        "array": whole,
        "elements": elements,
    }


def _index(node: ast.expr, evaluate: Callable[[ast.expr], Any]) -> Any:
    if isinstance(node, ast.Tuple):
        return tuple(_index(each, evaluate) for each in node.elts)
    if isinstance(node, ast.Slice):
        return slice(*(each and evaluate(each) for each in (node.lower, node.upper, node.step)))
    return evaluate(node)


def _spelt(part: Any) -> str:
    if not isinstance(part, slice):
        return "..." if part is Ellipsis else str(operator.index(part))
    bounds = ("" if each is None else _spelt(each) for each in (part.start, part.stop, part.step))
    return re.sub(":$", "", ":".join(bounds))


def _select(memory: StridedMemory, parts: tuple[Any, ...], name: str) -> StridedMemory:
    rank = len(memory["shape"])
    given = [part for part in parts if part is not Ellipsis]
    if len(given) > rank:
        raise Refusal(f"{name} has {rank} dimension{'s' * (rank != 1)}, but is given {len(given)} indices")
    gap = next((at for at, part in enumerate(parts) if part is Ellipsis), len(given))
    given[gap:gap] = [slice(None)] * (rank - len(given))

    address, shape, strides = memory["address"], [], []
    for part, extent, stride in zip(given, memory["shape"], memory["strides"], strict=True):
        if isinstance(part, slice):
            steps = range(extent)[part]
            address += steps.start * stride
            shape.append(len(steps))
            strides.append(steps.step * stride if len(steps) > 1 else stride)
            continue
        try:
            index = operator.index(part)
        except TypeError:
            raise Refusal(
                f"a watchpoint's index must be integers and slices, not {type(part).__name__}"
            ) from None
        if not -extent <= index < extent:
            raise Refusal(f"index {index} is outside {name}, which has {extent} elements in that dimension")
        address += index % extent * stride
    return {"address": address, "shape": shape, "strides": strides}
