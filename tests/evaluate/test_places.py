"""Where breakpoints go."""

import sys
from pathlib import Path

import pytest

PROGRAM = '''\
"""A docstring
of two lines."""
import pykokkos as kk

@kk.workunit
def kernel(i,
           v):
    """Its own."""
    x: int = (1 +
              2)
    if x:
        pass
    else:
        v[i] = x
    def inner(k):
        v[k] = 1

class Solver:
    @staticmethod
    def run():
        global g
        if (
            g
        ):
            print(g,
                  # a comment
                  """
                  # not a comment
                  """)
        try:
            pass
        except OSError:
            pass
        finally:
            g = 1
    def step(self): pass

class Other:
    def step(self): pass
'''


@pytest.fixture(params=["plain", "crlf and bom"])
def place(evaluator, tmp_path, request):
    data = PROGRAM.encode()
    (tmp_path / "my prog.py").write_bytes(
        data if request.param == "plain" else b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    )

    def ask(file="my prog.py", **where):
        reply = evaluator.request("place", file=file, path=[str(tmp_path)], **where)
        return reply.get("error") or (reply["line"], reply["kernel"])

    return ask


def test_lines(place):
    kernel = {5: 9, 6: 9, 7: 9, 9: 9, 10: 9, 11: 11, 12: 12, 14: 14, 15: 16, 16: 16}
    host = {3: 3, 18: 18, 19: 19, 20: 20, 25: 25, 27: 25, 28: 25, 29: 25, 32: 32, 35: 35}
    assert {line: place(line=line) for line in kernel} == {line: (to, True) for line, to in kernel.items()}
    assert {line: place(line=line) for line in host} == {line: (to, False) for line, to in host.items()}
    assert place(line=22) == place(line=24) and place(line=22)[0] in (22, 23)


def test_lines_without_code(place):
    assert {place(line=line) for line in (1, 4, 8, 26)} == {"Blank or comment"}
    assert {place(line=line) for line in (0, 40, 10**6)} == {"End of file"}
    assert place(line=2) == "Line 2 of my prog.py is part of a docstring; the next statement is at line 3"
    assert place(line=13) == "Line 13 of my prog.py has no code; the next statement is at line 14"
    assert "has no code" in place(line=21) and "has no code" in place(line=34)


def test_functions(place):
    assert place(function="kernel") == place(line=5, definition=True) == (9, True)
    assert place(function="inner") == (16, True)
    assert (
        place(function="Solver.run")
        == place(function="run")
        == place(line=19, definition=True)
        == (23 if sys.version_info >= (3, 13) else 20, False)
    )
    assert place(function="step") == "'step' could be any of Solver.step, Other.step; say which"
    assert place(function="nope").startswith("The specified object 'nope' is not a function")


def test_files(place, tmp_path):
    for name in ("src/forces/lj.py", "a/util.py", "b/util.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("x = 1\n")
    (tmp_path / "broken.py").write_text("x = 1\ny = = 2\n")
    for given in ("lj.py", "lj", "forces/lj.py", "src.forces.lj", "a/util.py", str(tmp_path / "b/util.py")):
        assert place(given, line=1) == (1, False)
    assert place("util.py", line=1) == "'util.py' could be any of a/util.py, b/util.py; give more of its path"
    assert place("x.py", line=1) == "'x.py' not found from sys.path"
    assert place("broken.py", line=1) == "SyntaxError: invalid syntax (broken.py, line 2)"


def test_the_end_of_a_loaded_files_path(evaluator, tmp_path):
    installed, own = tmp_path / "site-packages", tmp_path / "program"
    lengths = {"a/ops/norm.py": 9, "b/ops/norm.py": 3, "a/util.py": 1, "a/trace.py": 1, "trace.py": 1}
    files = {installed / name: length for name, length in lengths.items()} | {own / "lib/util.py": 1}
    for file, length in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x = 1\n" * length)
    loaded = [str(file) for file in files if file != installed / "trace.py"]

    def find(file, line=1):
        reply = evaluator.request(
            "place", file=file, line=line, path=[str(own), str(installed)], loaded=loaded
        )
        return reply.get("lacks") or reply.get("error") or str(Path(reply["file"]).relative_to(tmp_path))

    assert find("ops/norm.py") == (
        "'ops/norm.py' could be any of a/ops/norm.py, b/ops/norm.py; give more of its path"
    )
    assert find("norm.py", 4) == find("a/ops/norm.py") == "site-packages/a/ops/norm.py"
    assert find("b/ops/norm.py", 4) == "line"
    assert find("orm.py") == "'orm.py' not found from sys.path"
    assert find("util.py") == "program/lib/util.py"
    assert find("trace.py") == "site-packages/a/trace.py"


def test_source_is_decoded_as_python_does_and_follows_edits(evaluator, tmp_path):
    file = tmp_path / "old.py"
    file.write_bytes(b"# coding: latin-1\r\n\x0c\n@d\ndef caf\xe9():\n\tpass")
    assert evaluator.request("source", file=str(file)) == {
        "lines": ["# coding: latin-1", "\x0c", "@d", "def café():", "\tpass"],
        "functions": [{"name": "café", "first": 3, "last": 5, "parameters": [], "locals": []}],
    }
    file.write_text("def (\n")
    problem = "SyntaxError: invalid syntax (old.py, line 1)"
    assert evaluator.request("source", file=str(file)) == {
        "lines": ["def ("],
        "functions": [],
        "problem": problem,
    }


def test_syntax(evaluator):
    assert evaluator.request("syntax", expression=" $launch > 3 and j == 5") == {}
    assert evaluator.request("syntax", expression="j = 5")["error"].startswith("SyntaxError")


def test_a_function_is_found_through_imports_that_have_not_run(evaluator, tmp_path):
    files = {
        "main.py": "import os, broken, lib.forces as ff\nfrom lib import step as advance, a, b\n",
        "broken.py": "def (",
        "lib/__init__.py": "from .forces import step\nimport main\n",
        "lib/forces.py": "from . import deep\ndef step(): pass\n",
        "lib/deep.py": "class C:\n def method(self): pass\n",
        "lib/a.py": "def twin(): pass\n",
        "lib/b.py": "\ndef twin(): pass\n",
    }
    (tmp_path / "lib").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def find(name):
        reply = evaluator.request("place", file="main.py", function=name, path=[str(tmp_path), *sys.path])
        return reply.get("error") or f"{Path(reply['file']).name}:{reply['line']}"

    assert find("step") == find("ff.step") == find("advance") == "forces.py:2"
    assert find("C.method") == find("method") == "deep.py:2"
    assert find("twin") == "'twin' could be any of a.py:1, b.py:2; say which"
    assert find("b.twin") == "b.py:2"
    assert find("makedirs").startswith("The specified object")


def test_a_functions_names(evaluator, tmp_path):
    file = tmp_path / "f.py"
    file.write_text(
        "def f(a, *b, c):\n global g\n g = x = [k for k in b]\n import os.path\n def h(y): z = 1\n"
    )
    outer, inner = evaluator.request("source", file=str(file))["functions"]
    assert (outer["parameters"], outer["locals"]) == (["a", "b", "c"], ["a", "b", "c", "x", "os", "h"])
    assert inner["locals"] == ["y", "z"]
