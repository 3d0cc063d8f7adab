"""A variant's trace serves later runs, but never another file or another text."""

from driver import PROGRAMS

PROGRAM = f"""\
import sys
sys.path.append({str(PROGRAMS / "triton")!r})
import numpy as np, triton, triton.language as tl
from device import host, tensor
from helper import bumped

@triton.jit
def fill(out):
    tl.static_print("tracing")
    tl.store(out + tl.program_id(0), bumped(tl.program_id(0)))

out = tensor(np.zeros(4, np.int32))
fill[(4,)](out)
print("total", host(out).sum())
"""
HELPER = """\
import triton

@triton.jit
def bumped(number):
    result = number + {step}
    return result
"""


def test_a_trace_is_kept_for_the_same_files_and_conditions_of_the_same_form(start, env, tmp_path):
    def is_traced(folder, step, condition, number):
        (tmp_path / folder).mkdir(exist_ok=True)
        program, helper = tmp_path / folder / "program.py", tmp_path / folder / "helper.py"
        program.write_text(PROGRAM)
        helper.write_text(HELPER.format(step=step))
        pkdb = start(program, env=env | {"PYTHONDONTWRITEBYTECODE": "1"})
        pkdb.send(f"tbreak {helper}:6 if {condition}")
        stop = pkdb.send("continue")
        assert "breakpoint hit at helper.py:6\n" in stop
        assert f"result = {number + step}\n" in pkdb.send("print result")
        assert f"total {6 + 4 * step}\n" in pkdb.send("continue")
        return "tracing" in stop

    assert is_traced("first", 1, "number == 2", 2)
    assert not is_traced("first", 1, "number == 3", 3)
    assert is_traced("first", 1, "number * 2 == 2", 1)
    assert is_traced("second", 1, "number == 2", 2)
    assert is_traced("first", 5, "number == 2", 2)
