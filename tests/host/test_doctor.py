import shutil

import pytest
from pkdb import cache


def openmp_section(folder, **environment: str) -> tuple[str, int]:
    # With no device in view the GPU back ends are not tried, which keeps this quick on any machine.
    folder.environment.update(PKDB_CACHE_DIR=str(cache.root()), CUDA_VISIBLE_DEVICES="", **environment)
    done = folder.pkdb("", "doctor")
    assert "HIP (compiled, not run on hardware)" in done.stdout
    return done.stdout.split("\nOpenMP\n")[1].split("\n\n")[0], done.returncode


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_proves_openmp_by_a_real_stop(folder):
    section, status = openmp_section(folder)
    assert "ok  debugging: stopped in a kernel" in section
    assert status == 0


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({"GDB": "no-such-gdb"}, "point GDB at gdb"),
        ({"CXX": "no-such-compiler"}, "apt-get install g++"),
        ({"GDB": "true"}, "a trial run failed"),
    ],
)
def test_says_what_is_wrong(folder, environment, complaint):
    section, status = openmp_section(folder, **environment)
    assert complaint in section
    assert "NO  debugging" in section
    assert status == 1
