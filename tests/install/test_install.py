"""pkdb as people get it: from a wheel or a git URL, away from the checkout, and without root."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
WHEEL = os.environ.get("PKDB_TEST_WHEEL", "")
NOBODY = 65534

pytestmark = pytest.mark.skipif(not WHEEL, reason="needs the wheel that scripts/test builds")


def install(folder: Path, *requirement: str) -> Path:
    """Makes an environment that has its own pkdb, and borrows the other packages from this one."""
    environment = folder / "an environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [
        environment / "bin" / "python",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--ignore-installed",
    ]
    subprocess.run([*pip, *requirement], check=True, stdin=subprocess.DEVNULL)
    return environment / "bin"


def check_debugging(command: list[str | Path], folder: Path) -> None:
    shutil.copy(CHECKOUT / "examples" / "yax.py", folder)
    done = subprocess.run(
        [*command, "yax.py"],
        input="import pkdb; print(pkdb.__file__)\nbreak 19 if j == 200\nrun\nprint temp2\ncontinue\nquit\n",
        cwd=folder,
        env={**os.environ, "HOME": str(folder), "PKDB_CACHE_DIR": str(folder / "cache")},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert f"{folder}/an environment/lib/" in done.stdout
    assert "temp2 = 3206.0" in done.stdout
    assert "result 44575360.0" in done.stdout
    assert done.returncode == 0


def test_wheel_gives_both_commands(tmp_path):
    programs = install(tmp_path, WHEEL)
    check_debugging([programs / "pkdb"], tmp_path)
    check_debugging([programs / "python", "-m", "pkdb"], tmp_path)


@pytest.mark.timeout(1200)
@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this copy of the source is not a git checkout")
@pytest.mark.skipif(not shutil.which("ccache"), reason="without ccache this would build everything again")
def test_git_url_gives_both_commands(tmp_path):
    # The same folder and settings as scripts/test used, so that ccache has every object already.
    same_build = ["--no-build-isolation", "--config-settings=build-dir=build/release"]
    programs = install(tmp_path, *same_build, f"git+{CHECKOUT.as_uri()}")
    check_debugging([programs / "pkdb"], tmp_path)
    check_debugging([programs / "python", "-m", "pkdb"], tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="every test is running without root already")
@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs setpriv, from util-linux")
def test_without_root():
    # Python itself may lie in root's home, so the user may read any file, and has no other privilege.
    reading = [
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
        "--securebits=+no_setuid_fixup",
    ]
    become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    # Through env, because setpriv itself still has root's rights when it starts its command.
    trial = ["env", sys.executable, "-c", "import numpy"]
    works = (
        command
        for command in (become, become + reading)
        if subprocess.run([*command, *trial], capture_output=True).returncode == 0
    )
    command = next(works, None)
    if command is None:
        pytest.skip("no other user can run this Python")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        programs = install(folder, WHEEL)
        os.chown(folder, NOBODY, NOBODY)
        check_debugging([*command, programs / "python", "-m", "pkdb"], folder)
