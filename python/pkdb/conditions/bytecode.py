"""From a folded tree to the instructions that src/probe/condition.hpp runs in each thread.

A part that it cannot compute becomes an instruction that gives up when it is reached, so the parts before it
still filter the iterations.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, cast

from pkdb.conditions.tree import Node

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Instruction, Operation

# As in src/probe/bytecode.hpp.
_STACK = 12
_INT, _BOOL, _FLOAT, _NUMPY = 0, 1, 2, 4
# Half of what the control block holds, so that one condition leaves room for others.
_MAX_INSTRUCTIONS = 512

_BINARY = (
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "same", "min", "max"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "modulo", "power"),
    *("shift_left", "shift_right", "bit_and", "bit_or", "bit_xor"),
)


def _instruction(operation: Operation, count: int = 0, operand: int = 0, name: int = 0) -> Instruction:
    return {"operation": operation, "name": name, "count": count, "operand": operand}


def _constant(node: Node) -> Instruction:
    if isinstance(node.value, float):
        tag, bits = _FLOAT, struct.unpack("q", struct.pack("d", node.value))[0]
    else:
        tag, bits = _BOOL if isinstance(node.value, bool) else _INT, int(node.value)
    return _instruction("constant", tag | _NUMPY * node.numpy, bits)


class _Emitter:
    def __init__(self, names: list[str]) -> None:
        self.obstacle = ""
        self._names = names

    def _give_up(self, why: str) -> list[Instruction]:
        self.obstacle = self.obstacle or why
        return [_instruction("unsure")]

    def _all(self, nodes: tuple[Node, ...], depth: int) -> list[Instruction]:
        return [each for held, node in enumerate(nodes, depth) for each in self.emit(node, held)]

    def emit(self, node: Node, depth: int) -> list[Instruction]:
        """Code that pushes one value onto a stack that holds `depth`."""
        if depth >= _STACK and node.op != "unsure":
            return self._give_up("it is nested too deeply")
        first, rest = node.args[:1], node.args[1:]
        match node.op:
            case "constant":
                return [_constant(node)]
            case "variable":
                return self._read("scalar", node, depth)
            case "extent" | "size" | "rank" | "team" | "element" if first[0].op == "variable":
                return self._read(
                    node.op, first[0], depth, rest, node.value if node.op in ("extent", "team") else 0
                )
            case "branch":
                test, one, other = (self.emit(each, depth) for each in node.args)
                one.append(_instruction("jump", len(other)))
                return [*test, _instruction("branch", len(one)), *one, *other]
            case "and" | "or":
                *others, code = (self.emit(each, depth) for each in node.args)
                for earlier in reversed(others):
                    code = [*earlier, _instruction(node.op, len(code)), *code]
                return code
            case "in_table" | "pick":
                return [*self._all(first, depth), _instruction(node.op, len(rest)), *map(_constant, rest)]
            case "unsure" | "grid" | "call" | "extent" | "size" | "rank" | "team" | "element":
                return self._give_up(node.obstacle)
        operation = cast("Operation", node.op)  # Folding has left no others.
        if operation not in _BINARY:
            return [*self._all(node.args, depth), _instruction(operation, _NUMPY * node.numpy)]
        code = self._all(first, depth)
        for each in rest:
            code += [*self.emit(each, depth + 1), _instruction(operation)]
        return code

    def _read(
        self,
        operation: Operation,
        variable: Node,
        depth: int,
        indices: tuple[Node, ...] = (),
        operand: int = 0,
    ) -> list[Instruction]:
        if variable.name not in self._names:
            return self._give_up(f"the kernel does not hold {variable.name}")
        number = self._names.index(variable.name)
        return [*self._all(indices, depth), _instruction(operation, len(indices), operand, number)]


def emit(condition: Node, names: list[str]) -> tuple[list[Instruction], str]:
    """The code, and the first obstacle or nothing. `names` are as the probes number the variables."""
    emitter = _Emitter(names)
    code = emitter.emit(condition, 0)
    if len(code) > _MAX_INSTRUCTIONS:
        return [_instruction("unsure")], "it is too long"
    return code, emitter.obstacle
