import os
import shutil

import pytest
from pkdb.common import cache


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


def test_says_which_release_of_a_language_is_needed(folder, tmp_path):
    old = tmp_path / "old"
    for package, distribution, version in (
        ("triton", "triton", "3.4.0"),
        ("cutlass", "nvidia_cutlass_dsl", "4.5.3"),
    ):
        (old / package).mkdir(parents=True)
        (old / package / "__init__.py").touch()
        (old / f"{distribution}-{version}.dist-info").mkdir()
        (old / f"{distribution}-{version}.dist-info/METADATA").write_text(
            f"Name: {distribution}\nVersion: {version}\n"
        )
    path = os.pathsep.join(filter(None, [str(old), os.environ.get("PYTHONPATH")]))
    folder.environment.update(PYTHONPATH=path, GDB="no-such-gdb", CUDA_VISIBLE_DEVICES="")
    said = folder.pkdb("", "doctor").stdout
    assert "NO  triton: pkdb needs Triton 3.6 or later, and this is 3.4.0\n" in said
    assert "NO  nvidia-cutlass-dsl: pkdb needs CuTe DSL 4.6.2 or later, and this is 4.5.3\n" in said
    assert "To mend it: pip install 'nvidia-cutlass-dsl>=4.6.2'" in said
