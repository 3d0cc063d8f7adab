import os

from pkdb.common import cache


def doctor(folder, **environment):
    # With no device in view the GPU back ends are not tried, which keeps this quick on any machine.
    folder.environment.update(PKDB_CACHE_DIR=str(cache.root()), CUDA_VISIBLE_DEVICES="", **environment)
    done = folder.pkdb("", "doctor")
    assert "HIP (compiled, not run on hardware)" in done.stdout
    return dict(section.partition("\n")[::2] for section in done.stdout.split("\n\n")), done.returncode


def test_proves_openmp_by_a_real_stop_which_needs_no_gdb(folder):
    sections, status = doctor(folder, GDB="no-such-gdb")
    assert "ok  debugging: stopped in a kernel" in sections["OpenMP"]
    assert "point GDB at gdb" in sections["Hangs, faults, attach, core and send"]
    assert status == 0


def test_says_that_the_compiler_is_missing(folder):
    sections, status = doctor(folder, CXX="no-such-compiler")
    assert "apt-get install g++" in sections["OpenMP"]
    assert "NO  debugging: not tried" in sections["OpenMP"]
    assert status == 1


def test_says_that_a_trial_failed(folder):
    # It builds the doctor's few lines of OpenMP, and no kernel.
    sections, status = doctor(folder, CXX="g++ -Dnamespace=broken")
    assert "NO  debugging: a trial run failed" in sections["OpenMP"]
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
