"""Runs gallery.py as plain Python, and prints what each of its marked expressions is at the first hit."""
import os
import re
import sys

os.environ["NUMBA_DISABLE_JIT"] = "1"
import gallery

with open(gallery.__file__) as lines:
    found = ((number, re.search(r"\S  # \w+: (.*) -> (.*)", line)) for number, line in enumerate(lines, 1))
    wanted = {number: match.groups() for number, match in found if match}


def trace(frame, event, _):
    if event == "line" and frame.f_lineno in wanted and frame.f_code.co_filename == gallery.__file__:
        names = {**frame.f_back.f_locals, **frame.f_locals}
        if eval(wanted[frame.f_lineno][0], names):
            condition, expression = wanted.pop(frame.f_lineno)
            print(frame.f_lineno, condition, expression, eval(expression, names), sep="\t")
    return trace


gallery.np.set_printoptions(legacy="1.25")
sys.settrace(trace)
for program in gallery.PROGRAMS.values():
    program()
