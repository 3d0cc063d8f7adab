"""`pkdb inline` runs a program as Python does."""

import pytest
from triton_tools import PKDB, environment, run


def inline(folder, *arguments, status=0):
    return run(*PKDB, "inline", *arguments, status=status, cwd=folder, env=environment(folder))


@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]])
def test_arguments_and_status_are_the_programs(tmp_path, target):
    (tmp_path / "job.py").write_text(
        "import sys\nprint(__name__, sys.argv[1:], 'triton' in sys.modules)\nsys.exit(7)"
    )
    assert inline(tmp_path, *target, "-h", "a b", status=7).stdout == "__main__ ['-h', 'a b'] False\n"


def test_a_traceback_has_only_the_programs_frames(tmp_path):
    (tmp_path / "job.py").write_text("1 / 0")
    errors = inline(tmp_path, "job.py", status=1).stderr
    assert errors.count('File "') == 1
    assert "ZeroDivisionError" in errors


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "usage"), (["-m"], "usage"), (["no.py"], "does not exist")]
)
def test_wrong_usage(tmp_path, arguments, message):
    assert message in inline(tmp_path, *arguments, status=2).stderr
