"""`%%pkdb` in real IPython on a terminal."""

import sys

import pexpect
import pytest
from driver import PATIENCE

pytest.importorskip("IPython")


def test_a_stop_and_quit(tmp_path, kernel_cell):
    shell = pexpect.spawn(
        sys.executable,
        ["-m", "IPython", "--no-banner", "--simple-prompt", "--colors=nocolor", f"--ipython-dir={tmp_path}"],
        cwd=tmp_path,
        encoding="utf-8",
        timeout=PATIENCE,
    )

    def run_cell(text, until=r"In \[\d+\]: "):
        shell.sendline(f"get_ipython().run_cell({text!r}, store_history=True);")
        shell.expect(until)
        return shell.before

    def type_line(line, until):
        shell.send(line + "\r")
        shell.expect(until)

    try:
        shell.expect(r"In \[1\]: ")
        run_cell("%load_ext pkdb")
        run_cell(kernel_cell)
        launch = "%%pkdb -c 'break scale if i == 2' -c continue\n"
        launch += "v = np.arange(4.0)\npk.parallel_for(4, scale, v=v, by=0)\nv = 0"
        assert "OpenMP kernel breakpoint hit at cell" in run_cell(launch, until=r"\(pkdb-omp\)")
        type_line("p v[i] + 40", r"= 42\.0.*\(pkdb-omp\)")
        type_line("quit", r"In \[\d+\]: ")
        assert "it has 4" in run_cell("print('it has', len(v))")
    finally:
        shell.close(force=True)
