"""The instrumenter against Python's own line events, which are what pdb stops at.

A kernel is run twice as Python: traced, and with each probe turned into a call that does what its macro does.
"""

import ast
import re
import sys

import pytest
from pkdb.common.verbatim import Verbatim
from pkdb.languages.pykokkos.arithmetic import EMBEDDED
from pkdb.languages.pykokkos.instrument import Instrumenter

KERNELS = {
    "straight": '''
def kernel(i, n):
    """No site here."""
    a: int = i + 1; b: int = a * 2
    c: int = (a
              + b)
    pass
''',
    "branches": """
def kernel(i, n):
    a: int = 0
    if i == 0:
        b: int = 1
        a = b
    elif i == 1: a = 2
    else:
        c: int = 3
        a = c
    d: int = a
""",
    "loops": """
def kernel(i, n):
    total: int = 0
    for j in range(n):
        if j == i:
            continue
        k: int = 0
        while k < j:
            k += 1
            if k == 2:
                break
        total += k
    for j in range(2): total += j
    total = 0
""",
    "returns": """
def kernel(i, n) -> int:
    for j in range(n):
        if j == i:
            return j * 10
    if i == 4:
        return
    return -1
""",
    "nested": """
def kernel(i, n):
    total: int = 0
    def add(j: int):
        nonlocal total
        total = total + j
        twice: int = 2 * j
    add(i)
    add(n)
""",
}


def traced_lines(source, i):
    namespace, events = {}, []
    exec(compile(source, "kernel.py", "exec"), namespace)
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    continued = {
        line: node.lineno
        for node in statements
        if not hasattr(node, "body")
        for line in range(node.lineno, node.end_lineno + 1)
        if node.end_lineno > node.lineno
    }

    def trace(frame, event, _):
        line = continued.get(frame.f_lineno, frame.f_lineno)
        if event == "line" and not (frame.f_lineno in continued and events and events[-1][0] == line):
            events.append((line, dict(frame.f_locals)))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        result = namespace["kernel"](i, 4)
    finally:
        sys.settrace(previous)
    return events, result


class AsPython(ast.NodeTransformer):
    def visit_Verbatim(self, node):
        text = "".join(part if isinstance(part, str) else ast.unparse(part) for part in node.parts)
        text = re.sub(r"^(PKDB_BIND\(\d+, \d+, )", r"\1lambda: ", text.replace("true", "True"))
        if text.startswith("PKDB_ENTER"):
            return ast.parse("pkdb_frame = " + text).body[0]
        return ast.parse("pkdb_frame." + text).body[0]


def probed_lines(source, i):
    tree = ast.parse(source)
    instrumenter = Instrumenter()
    instrumenter.kernel(tree.body[0], "kernel.py", 1, False)
    probes, events, left = instrumenter.probes(EMBEDDED), [], []

    class Frame:
        def __init__(self, function, slots):
            self.function, self.slots = function, [None] * slots

        def PKDB_BIND(self, slot, name, read):
            self.slots[slot] = (probes["names"][name], read)

        def PKDB_REBIND(self, slot, value):
            assert self.slots[slot][1]() is value

        def PKDB_AT(self, site, live):
            assert probes["sites"][site]["function"] == self.function
            events.append((probes["sites"][site]["line"], {name: read() for name, read in self.slots[:live]}))

        def PKDB_LEAVE(self, live):
            left.append({name: read() for name, read in self.slots[:live]})

    namespace = {
        "PKDB_ENTER_KERNEL": lambda function, slots, *_: Frame(function, slots),
        "PKDB_ENTER": lambda function, _, slots: Frame(function, slots),
    }
    exec(compile(ast.fix_missing_locations(AsPython().visit(tree)), "kernel.py", "exec"), namespace)
    return events, namespace["kernel"](i, 4), left


@pytest.mark.parametrize("name", KERNELS)
def test_sites_and_variables_are_pythons(name):
    for i in range(6):
        expected, expected_result = traced_lines(KERNELS[name], i)
        events, result, left = probed_lines(KERNELS[name], i)
        assert [line for line, _ in events] == [line for line, _ in expected]
        for (_, variables), (_, python) in zip(events, expected, strict=True):
            assert variables
            assert variables.items() <= python.items()
        assert result == expected_result == left[-1].get("__return__")
        assert len(left) == (3 if name == "nested" else 1)


def test_a_variable_is_in_scope_from_its_declaration_to_the_end_of_its_block():
    events, _, _ = probed_lines(KERNELS["branches"], 0)
    assert ["".join(variables) for _, variables in events] == ["in", "ina", "ina", "inab", "ina"]


def test_the_tables_describe_nested_functions_and_scans():
    source = KERNELS["nested"].replace("kernel(i, n)", "kernel(self, i, acc, last, n)")
    instrumenter = Instrumenter()
    instrumenter.kernel(ast.parse(source).body[0], "kernel.py", 1, True)
    kernel, nested = instrumenter.probes(EMBEDDED)["functions"]
    assert (kernel["final_pass"], kernel["enclosing"]) == ("last", None)
    assert kernel["locals"] == ["self", "i", "acc", "last", "n", "total"]
    assert (nested["name"], nested["enclosing"], nested["locals"]) == ("add", 0, ["j", "twice"])


def test_a_classtype_is_bound_field_by_field():
    number = ast.Name("float")
    instrumenter = Instrumenter({"Point": {"x": number, "y": number}, "Ray": {"at": ast.Name("Point")}})
    (node,) = ast.parse("def hit(ray: Ray) -> None:\n    pass").body
    instrumenter.helper(node, "kernel.py")
    assert instrumenter.probes(EMBEDDED)["names"] == ["ray.at.x", "ray.at.y"]
    assert [each.parts[-1] for each in node.body[1:3] if isinstance(each, Verbatim)] == [".at.x);", ".at.y);"]
