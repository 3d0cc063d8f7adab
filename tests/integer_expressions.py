"""Random integer expressions, and the comparison of a kernel's results for them with the debugger's.

A test puts them all in one kernel, which has a variable of each integer type, runs once for each of `ROWS`,
and stores each result as an int64 on a line of its own. Its program prints the table of results as JSON, and
then launches the kernel again.
"""

import ast
import json
import random
import re

import numpy as np
from driver import line_of

SIGNED = {"a": "int8", "b": "int16", "c": "int32", "d": "int64"}
UNSIGNED = {"e": "uint8", "f": "uint16", "g": "uint32", "h": "uint64"}
VARIABLES = SIGNED | UNSIGNED
ROWS = 6


def inputs(seed):
    """For each variable its value in each row: never 0 or -1, so that any of them can be a divisor."""
    pick = random.Random(seed)

    def value(dtype, row):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        low, high = (max(low, -20), 20) if row % 2 else (low, high)
        found = pick.choice([pick.randint(low, high)] * 4 + [low, high])
        return 3 if found in (0, -1) else found

    return {name: [value(dtype, row) for row in range(ROWS)] for name, dtype in VARIABLES.items()}


def expressions(seed, count, divides_mixed=True, names=tuple(VARIABLES)):
    """None is undefined, or refused by a language."""
    pick = random.Random(seed)

    def part(depth, names):
        if depth == 0:
            return pick.choice(names)
        operator = pick.choice(["+", "-", "*", "//", "//", "%", "%", "<<", ">>", "&", "|", "^", "-x", "~x"])
        if operator in ("//", "%") and not divides_mixed:
            family = SIGNED if pick.choice(names) in SIGNED else UNSIGNED
            names = [name for name in names if name in family]
        left, right = part(depth - 1, names), part(pick.randrange(depth), names)
        constants = ["2", "7", "100", *["-3", "(-7 // 2)", "(-11 % 4)"] * (set(names) <= set(SIGNED))]
        if operator in ("-x", "~x"):
            return f"({operator[0]}{left})"
        if operator in ("<<", ">>"):
            right = pick.choice([f"({right} & 7)", "1", "5"])
        elif operator in ("//", "%"):
            right = pick.choice([pick.choice(names), f"(({right} & 7) + 2)", pick.choice(constants)])
        elif pick.random() < 0.3:
            left, right = pick.sample([left, pick.choice(constants)], 2)
        return f"({left} {operator} {right})"

    def whole():
        chosen = pick.choice([names, names, [name for name in names if name in SIGNED]])
        if pick.random() < 0.2:
            right = pick.choice([part(1, chosen), "-1", "9"])
            return f"{part(1, chosen)} {pick.choice(['<', '>=', '>'])} {right}"
        return part(pick.randint(1, 3), chosen)

    return [whole() for _ in range(count)]


def statements(texts, store):
    """The kernel's lines. `store` has places for an expression and its number."""
    return "\n".join(f"    {store.format(text=text, k=k)}  # result {k}" for k, text in enumerate(texts))


def _value(pkdb, expression):
    answer = pkdb.send(f"p {expression}")
    assert answer.startswith(f"{expression} = "), answer
    return ast.literal_eval(answer.removeprefix(f"{expression} = ").rpartition("\n  (type: ")[0])


def as_int64(value):
    return (int(value) + 2**63) % 2**64 - 2**63


def results(pkdb, program):
    """Runs the first launch. Gives each row's results."""
    pkdb.send(f"tbreak {line_of(program, 'again')}")
    printed = pkdb.send("continue")
    found = re.search(r"^results (.*)$", printed, re.M)
    assert found, printed
    return json.loads(found[1])


def check_print(pkdb, program, texts, table, form="({})"):
    """Stops in each row of the next launch. `form` gets a number out of an expression's value."""
    pkdb.send(f"break {line_of(program, 'result 0')} if row >= 0")
    seen, wrong = set(), []
    for _ in range(ROWS):
        assert "kernel breakpoint hit" in (stop := pkdb.send("continue")), stop
        seen.add(row := _value(pkdb, "row"))
        for text, computed in zip(texts, table[row], strict=True):
            if as_int64(shown := _value(pkdb, form.format(text))) != computed:
                wrong.append((text, row, shown, computed))
    assert seen == set(range(ROWS)) and not wrong, wrong


def check_conditions(pkdb, program, texts, table, numbers, form="({})"):
    """Each of these results gets a breakpoint, which must stop in just the rows that the table says."""
    wanted, hits, at = set(), [], {}
    for k in numbers:
        low = [row[k] & 0xFFFF for row in table]
        at[line_of(program, f"result {k}")] = k
        widened = form.format(f"({texts[k]}) + (d - d)")
        condition = f"{widened} & 65535 == {low[k % ROWS]}"
        pkdb.send(f"break {line_of(program, f'result {k}')} if {condition}")
        wanted |= {(k, row) for row in range(ROWS) if low[row] == low[k % ROWS]}
    while stop := re.search(r"kernel breakpoint hit at \S+:(\d+)", answer := pkdb.send("continue")):
        assert "cannot be compiled" not in answer and "Error" not in answer, answer
        hits.append((at[int(stop[1])], _value(pkdb, "row")))
    assert sorted(hits) == sorted(wanted), (hits, wanted, answer)
