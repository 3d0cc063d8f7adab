"""The one way in which pkdb changes other people's code."""

import inspect
import subprocess
import sys

import pytest
from pkdb.common import patching


@pytest.fixture
def framework():
    class Framework:
        def launch(self, grid):
            return grid

    return Framework


@pytest.mark.parametrize("change", [patching.replace, patching.wrap, patching.before])
def test_what_is_not_there_is_not_patched(framework, change):
    with pytest.raises(AttributeError, match="renamed"):
        change(framework, "renamed", print)
    assert not hasattr(framework, "renamed")


def test_wrappers_nest_and_keep_the_signature(framework):
    seen = []
    plain = patching.wrap(framework, "launch", lambda *given: plain(*given) + 1)
    patching.before(framework, "launch", lambda _self, grid: seen.append(grid))
    patching.around(framework, "launch")(lambda inner, self, grid: inner(self, 2 * grid))
    assert (framework().launch(3), seen) == (7, [6])
    assert str(inspect.signature(framework.launch)) == "(self, grid)"


def test_a_temporary_change_is_undone_by_an_exception_too(framework):
    with pytest.raises(TypeError), patching.Temporary(framework, "launch", None):
        framework().launch(3)
    assert framework().launch(3) == 3


def test_a_compiled_class_can_be_patched():
    """As CuPy's are."""
    program = (
        "from array import array; from pkdb.common import patching; "
        "plain = patching.wrap(array, 'tolist', lambda self: plain(self) * 2); "
        "print(array('b', [1]).tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1, 1]\n"
