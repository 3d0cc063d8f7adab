"""A child that runs no kernel sees what it would under plain Python."""

import subprocess
import sys

import pytest

PARENT = """
    import asyncio, multiprocessing, os, shlex, subprocess, sys
    child = [sys.executable, "child.py"]
    async def with_asyncio():
        await (await asyncio.create_subprocess_exec(*child)).wait()
    os.putenv("SET_FROM_C", "1")
    subprocess.run(child)
    subprocess.run(child, close_fds=False)
    subprocess.run(child, env={"ONLY": "this"})
    subprocess.run(child, env={"PYTHONPATH": "custom"})
    subprocess.run(shlex.join(child), shell=True)
    os.system(shlex.join(child))
    os.spawnv(os.P_WAIT, child[0], child)
    os.waitpid(os.posix_spawn(child[0], child, {"ONLY": "this"}), 0)
    asyncio.run(with_asyncio())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map(os.system, ["exit 3"]), sorted(os.environ.items()))
"""
CHILD = """
    import os, subprocess, sys
    customised = getattr(sys.modules.get("sitecustomize"), "__file__", None)
    print(sorted(os.environ.items()), sys.path, customised, os.listdir("/proc/self/fd"), flush=True)
    print([name for name in sys.modules if name.startswith(("pkdb", "numpy", "ctypes", "json"))], flush=True)
    if len(sys.argv) == 1:
        subprocess.run([sys.executable, __file__, "grandchild"])
"""


def test_a_python_child_however_it_is_started(folder):
    folder.write(PARENT)
    folder.write(CHILD, "child.py")
    folder.write("print('customised')", "custom/sitecustomize.py")
    plain = folder.python("program.py").stdout
    assert plain.count("customised\n") == 2 and "SET_FROM_C" in plain and "[768]" in plain
    assert folder.pkdb("", "--batch", "--check=bounds", "program.py").stdout.startswith(plain)


def test_other_programs_get_nothing_until_something_needs_it(folder):
    folder.write("import os, subprocess\nsubprocess.run(['env'])\nos.system('env')")
    assert folder.pkdb("", "--batch", "program.py").stdout == folder.python("program.py").stdout


def test_a_child_in_an_environment_without_pkdb(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder.path / "other"], check=True)
    folder.write("""
        import subprocess
        subprocess.run(["other/bin/python", "-c", "print('it runs'); import pykokkos"], env={})
    """)
    output = folder.pkdb("", "--batch", "--check=bounds", "program.py").stdout
    assert output.startswith(("it runs\n", "Traceback")) and "it runs\n" in output
    assert "ModuleNotFoundError" in output


@pytest.mark.parametrize("call", ["os.system(1)", "os.execv('absent', ['python'])", "subprocess.run([1])"])
def test_a_start_that_fails(folder, call):
    folder.write(f"import os, subprocess\ntry:\n    {call}\nexcept Exception as e:\n    print(repr(e))")
    plain = folder.python("program.py").stdout
    assert "Error(" in plain
    assert folder.pkdb("", "--batch", "--check=bounds", "program.py").stdout.startswith(plain)
