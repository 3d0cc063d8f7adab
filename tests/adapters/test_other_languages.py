"""Kernels of languages without an adapter run as usual, and never pass for checked."""

import importlib.util

import pytest
from driver import PROGRAMS, line_of, run

SCRIPT = PROGRAMS / "other_languages.py"
LANGUAGES = [
    pytest.param(language, marks=marks)
    for language, package, marks in (
        ("numba", "numba", ()),
        ("numba.cuda", "numba_cuda", pytest.mark.gpu),
        ("cupyx.jit", "cupyx", pytest.mark.gpu),
    )
    if language == "numba" or importlib.util.find_spec(package)
]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_check_and_a_breakpoint_say_that_they_do_not_work(language):
    pytest.importorskip(language.partition(".")[0])
    result = run("--batch", "--check", "nan", SCRIPT, language)
    assert result.status == 69 and "values [1.0, 2.0, 3.0, 4.0]" in result.output
    assert "; not checked: fill (1 launch: pkdb does not support " in result.output
    line = line_of(SCRIPT, language)
    output = run(SCRIPT, language, commands=[f"break {line}", "continue"]).output
    assert output.count(f"breakpoint 1 at other_languages.py:{line} cannot stop in fill") == 1
