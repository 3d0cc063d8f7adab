"""Ten programs: each stops with the values that plain Python has, and checks do not change its results."""

import ast
import re
import sys

import numpy as np
from driver import NO_DEBUGGER, PROGRAMS, run_command

GALLERY = PROGRAMS / "numba" / "gallery.py"


def numbers(text):
    def flat(value):
        return [part for each in value for part in flat(each)] if isinstance(value, tuple | list) else [value]

    return flat(ast.literal_eval(text))


def test_stops_and_results(start):
    plain = re.findall(r"result (\w+) (\w+)", run_command([sys.executable, GALLERY]).output)
    interpreted = run_command([sys.executable, GALLERY.with_name("interpreted.py")]).output
    stops = [line.split("\t") for line in interpreted.splitlines()]
    assert len(plain) == len(stops) == 10, interpreted

    names = [name for name, _ in plain]
    pkdb = start("--check", "bounds,nan", GALLERY, *names, *names, env=NO_DEBUGGER)
    for line, condition, _, _ in stops:
        pkdb.send(f"tbreak {line} if {condition}")
    for line, _, expression, value in stops:
        assert f"CPU kernel breakpoint hit at gallery.py:{line}\n" in pkdb.send("continue")
        shown = pkdb.send(f"print {expression}").removeprefix(f"{expression} = ").partition("\n  (type")[0]
        assert np.allclose(numbers(shown), numbers(value), rtol=1e-12, atol=0), expression
    assert re.findall(r"result (\w+) (\w+)", pkdb.send("continue"))[-10:] == plain
    assert "not checked: nothing" in pkdb.finish()[1]
