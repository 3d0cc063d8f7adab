"""Makes a variant fuse the multiplications and additions that g++ has fused in the ordinary kernel.

g++ decides that late, by what is left in each basic block after inlining, hoisting and vectorising. Probes
change all of that, and the source does not foretell it. So g++ is asked: in the ordinary build each operator
stands in a column of its own, and the dumps from before and after its decision say which were joined. The
variant then does those with src/probe/fusion.hpp, and rounds every other sum's operands first.
"""

from __future__ import annotations

import ast
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pkdb.languages.pykokkos.source import mentioned
from pkdb.languages.pykokkos.stock.job import Job, Sum, Sums

PRELUDE = '#include "probe/fusion.hpp"'
_DUMPS = ("forwprop4", "widening_mul")
_RECORD = "fused.json"
_FIRST_COLUMN, _COLUMNS, _PER_LINE = 512, 4, 1000
_SIGNS = {ast.Add: 1, ast.Sub: -1}
_NUMBERED = (*_SIGNS, ast.Mult)
_RANGES = ("TeamThreadRange", "ThreadVectorRange")
_LANE = re.compile(r"BIT_FIELD_REF <([\w.]+),")
_STATEMENT = re.compile(r"^  (?:\[(.*?):(\d+):(\d+)(?: discrim \d+)?\] )?([\w.]+) = (.*);$", re.MULTILINE)
_UNPLACED = 0  # an operation that g++ has made itself, as it does the multiplication for a power of 2


def number_operations(tree: ast.AST) -> None:
    """By line, and from the outside in.

    In a dump, what a statement assigns has the statement's place, and an argument has its call's.
    """
    counts: Counter[int] = Counter()
    loops: dict[ast.AST, ast.AST] = {}
    for statement in (each for each in ast.walk(tree) if isinstance(each, ast.stmt)):
        if isinstance(statement, ast.For | ast.FunctionDef):
            loops |= dict.fromkeys(ast.walk(statement), statement)
        own = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
        for node in (statement, *(each for part in reversed(own) for each in ast.walk(part))):
            name = mentioned(node.func) if isinstance(node, ast.Call) else ""
            given = [each for each in node.args if _operator(each) in _NUMBERED] if name else []  # type: ignore[attr-defined]
            if _operator(node) is ast.Pow or name in _RANGES:
                vars(node)["pkdb_operation"] = _UNPLACED
            if (_operator(node) in _NUMBERED or (given and name[0].islower())) and not hasattr(
                node, "pkdb_loop"
            ):
                number = statement.lineno * _PER_LINE + min(counts[statement.lineno], _PER_LINE - 1)
                counts[statement.lineno] += 1
                for each in (node, *given):
                    vars(each).update(pkdb_operation=number, pkdb_loop=_rounds(loops.get(node)))


def _operator(node: ast.AST) -> type | None:
    if isinstance(node, ast.Call) and mentioned(node.func) == "pow":
        return ast.Pow
    return type(node.op) if isinstance(node, ast.BinOp | ast.AugAssign) else None


def _rounds(loop: ast.AST | None) -> list[str]:
    """A loop's variable, start and end, as Python. A nested function's is Kokkos', and has only the first."""
    if isinstance(loop, ast.FunctionDef) and not loop.decorator_list:
        return [each.arg for each in loop.args.args[:1]]
    if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call) and len(loop.iter.args) in (1, 2):
        return [ast.unparse(loop.target), *("0", *map(ast.unparse, loop.iter.args))[-2:]]
    return []


def marked(node: Any, translated: Any, serialize: Callable[[Any], str]) -> Any:
    """A numbered operation's C++, for the ordinary build."""
    line, place = divmod(node.pkdb_operation, _PER_LINE)
    before, after = f"\n#line {line}\n" + " " * (_FIRST_COLUMN + place * _COLUMNS), f"\n#line {line}\n"
    if isinstance(node, ast.Call) or not line:
        return serialize(translated).replace("(", f"{before}({after}", 1) if place else translated
    left, operator, right = map(serialize, (translated.lhs, translated.op, translated.rhs))
    if isinstance(node, ast.AugAssign):
        return f"{left}{before}{operator}={after}{right};"
    return f"({left}{before}{operator}{after}{right})"


def repeated(
    node: Any, translated: Any, serialize: Callable[[Any], str], visit: Callable[[ast.AST], Any], current: Job
) -> Any:
    """The same for a variant."""

    def written(kind: str, *arguments: object) -> str:
        operation = f"::pkdb::fusion::{kind}<{', '.join(map(str, arguments))}>"
        first, second = map(serialize, getattr(translated, "args", None) or (translated.lhs, translated.rhs))
        if isinstance(node, ast.AugAssign):
            return f"{first} <<= ::pkdb::fusion::by<{operation}>({second})"
        return f"{operation}::of(::pkdb::fusion::Operands{{{first}, {second}}})"

    site, operator, sums = node.pkdb_operation, _operator(node), current.sums or {}
    products = sorted({product for each in sums.values() for product in each["fused"]})
    end = ";" * isinstance(node, ast.AugAssign)
    if operator is None:
        is_range = mentioned(node.func) in _RANGES
        return f"::pkdb::fusion::noted({serialize(translated)})" if is_range else translated
    if operator not in _SIGNS:
        site = _UNPLACED if operator is ast.Pow else site
        return written("Product", site, int(operator is ast.Pow)) + end if site in products else translated
    # One that the dumps lack is not of floats, or repeats another, whose result g++ has used.
    known = sums.get(site, Sum(fused=products, unfused=[], of_two=True, lanes=0))
    sign, always = _SIGNS[operator], [each for each in known["fused"] if each not in known["unfused"]]
    operands = (node.target, node.value) if end else (node.left, node.right)
    left, right = (known["fused"] == [getattr(each, "pkdb_operation", None)] for each in operands)
    choice = ("kLeft" if left else "kRight") if left != right else "kOlder" if known["of_two"] else "kNewer"
    choice = f"::pkdb::fusion::{choice}"
    if always != known["fused"]:
        if known["lanes"] and node.pkdb_loop:
            rounds = (serialize(visit(ast.parse(each, mode="eval").body)) for each in node.pkdb_loop)
            test = f"::pkdb::fusion::is_left_over({known['lanes']}, {', '.join(rounds)})"
            either = (written("Sum", sign, choice, *each) for each in (known["fused"], always))
            return f"({test} ? {' : '.join(either)}){end}"
        current.rounds_otherwise.add(site // _PER_LINE)
    return written("Sum", sign, choice, *always) + end


def dump_flags(folder: Path) -> list[str]:
    return [f"-fdump-tree-{name}-lineno={folder / name}" for name in _DUMPS]


def keep_record(folder: Path, file: str) -> None:
    """Puts what the dumps say of that Python file in their place. Another compiler has left none."""
    dumps = [folder / name for name in _DUMPS]
    if not all(each.exists() for each in dumps):
        return
    before, after = (dict(_functions(os.fsdecode(each.read_bytes()), file)) for each in dumps)
    sums: Sums = {}
    for name in before.keys() & after.keys():
        _compare(before[name], after[name], sums)
    (folder / _RECORD).write_text(json.dumps(sums))
    for each in dumps:
        each.unlink()


def read_record(folder: Path) -> Sums | None:
    path = folder / _RECORD
    return {int(site): each for site, each in json.loads(path.read_text()).items()} if path.exists() else None


_Values = dict[str, tuple[int, str]]  # by name in a dump: the operation's number, and the expression


def _functions(dump: str, file: str) -> Iterator[tuple[str, _Values]]:
    for text in dump.split(";; Function ")[1:]:
        if f"[{file}:" in text:
            values: _Values = {}
            for its_file, line, column, name, expression in _STATEMENT.findall(text):
                place = max(int(column or 0) - _FIRST_COLUMN, 0) // _COLUMNS
                values[name] = int(line) * _PER_LINE + place if its_file == file else _UNPLACED, expression
            yield text[: text.index("\n")], values


def _compare(before: _Values, after: _Values, sums: Sums) -> None:
    picks = {name: _LANE.search(expression) for name, (_, expression) in before.items()}
    lanes = Counter(each[1] for each in picks.values() if each)

    def product_of(name: str) -> str | None:
        expression = before.get(name, (0, ""))[1]
        if inner := picks.get(name) or re.fullmatch(r"-([\w.]+)", expression):
            return product_of(inner[1])
        return name if " * " in expression else None

    for site, expression in before.values():
        if not (operands := re.fullmatch(r"(\S+) [-+] (\S+)", expression)):
            continue
        known = sums.setdefault(site, Sum(fused=[], unfused=[], of_two=False, lanes=0))
        products = [each for each in map(product_of, operands.groups()) if each]
        gone = [each for each in products if each not in after]  # as a product that is fused has
        sites = known["fused" if gone else "unfused"]
        sites[:] = sorted({*sites, *(before[each][0] for each in gone or products)})
        known["of_two"] |= len(products) == 2
        known["lanes"] = min(filter(None, [known["lanes"], *(lanes[each] for each in products)]), default=0)
