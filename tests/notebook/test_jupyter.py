"""`%%pkdb` in a real ipykernel, driven as a front end drives it."""

import base64
import contextlib
import os
from pathlib import Path

import pytest
import simulated_gpu
from driver import PATIENCE, PROGRAMS
from triton_tools import environment

jupyter_client = pytest.importorskip("jupyter_client")
pytest.importorskip("ipykernel")

LAUNCH = "v = np.arange(4.0)\npk.parallel_for(4, scale, v=v, by={})\nreached = True\nv.tolist()"
INTERRUPT = object()
# Stock PyKokkos reads a kernel from its file, so it has none in cells.
KERNEL_FILE = """
import numpy as np
import pykokkos as pk

@pk.workunit
def fill(i: int, v: pk.View1D[float]):
    v[i] = i
"""


class Notebook:
    def __init__(self, folder, env):
        self.manager = jupyter_client.KernelManager(transport="ipc", ip=str(folder / "k"))
        self.manager.start_kernel(cwd=folder, env=os.environ | env)
        self.folder, self.on_text = folder, {}  # what to do when some text is shown
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def run(self, cell, *answers):
        """Returns what is shown. The prompts and the pictures are kept, and the cell's status and value."""
        answers, shown = list(answers), []
        self.prompts, self.pictures, self.value = [], [], None

        def hear(message):
            kind, content = message["msg_type"], message["content"]
            shown.append(content.get("text", "") + "\n".join(content.get("traceback", ())))
            for text, act in self.on_text.items():
                if text in content.get("text", ""):
                    act()
            if kind == "display_data":
                self.pictures.append(base64.b64decode(content["data"]["image/png"]))
            if kind == "execute_result":
                self.value = content["data"]["text/plain"]

        def answer(message):
            self.prompts.append(message["content"]["prompt"])
            line = answers.pop(0)
            self.manager.interrupt_kernel() if line is INTERRUPT else self.client.input(line)

        reply = self.client.execute_interactive(
            cell, output_hook=hear, stdin_hook=answer, allow_stdin=True, timeout=PATIENCE
        )
        assert not answers, shown
        self.status = reply["content"]["status"]
        return "".join(shown)

    def close(self):
        if self.manager.has_kernel:
            self.client.stop_channels()
            self.manager.shutdown_kernel()


@pytest.fixture
def open_notebook(tmp_path_factory):
    with contextlib.ExitStack() as opened:
        folder = tmp_path_factory.mktemp("n")  # short, for the sockets
        yield lambda env=(): opened.enter_context(contextlib.closing(Notebook(folder, dict(env))))


def test_stops_checks_and_pictures(open_notebook, kernel_cell):
    notebook = open_notebook()
    notebook.run("%load_ext pkdb")
    notebook.run(kernel_cell)
    typed = [
        "break cell2.py:6 if i == 2",
        "continue",
        "p doubled",
        "doubled = 9.0",
        "bt",
        "show v",
        "continue",
    ]
    shown = notebook.run("%%pkdb\n" + LAUNCH.format(0), *typed)
    assert "cell3.py(2)<module>()\n-> v = np.arange(4.0)" in shown
    assert "OpenMP kernel breakpoint hit at cell2.py:6" in shown and "doubled = 4.0" in shown
    assert "#0 scale at cell2.py:6\n#1 <module> at cell3.py:3\n" in shown and "#2" not in shown
    assert notebook.prompts == ["(pkdb) "] * 2 + ["(pkdb-omp) "] * 5
    assert [picture[1:4] for picture in notebook.pictures] == [b"PNG"]
    assert (notebook.status, notebook.value) == ("ok", "[0.0, 2.0, 9.0, 6.0]")

    notebook.run(LAUNCH.format(0) + "; del reached")
    assert notebook.prompts == []
    shown = notebook.run("%%pkdb --batch --check bounds\n" + LAUNCH.format(1))
    assert "Bounds check failed at cell2.py:5: v[4] is outside v (4 elements)" in shown
    assert notebook.status == "error"
    notebook.run("'reached' in globals(), len(v)")
    assert notebook.value == "(False, 4)"
    shown = notebook.run("%%pkdb --batch --check bounds\n" + LAUNCH.format(0))
    assert "checked 1 launches of 1 kernels; not checked: nothing" in shown and notebook.status == "ok"

    assert "there is no option --nonsense" in notebook.run("%%pkdb --nonsense\nran = True")
    shown = notebook.run("%%pkdb -c continue\ndef f(x):\n    return 1 / x\nf(0)", "p x + 42", "continue")
    assert "Entering post mortem" in shown and "42" in shown and "ZeroDivisionError" in shown
    notebook.run("'ran' in globals()")
    assert notebook.value == "False"

    notebook.run("import pkdb.common.files; next(iter(pkdb.common.files.STAND_INS.values()))")
    cells = Path(notebook.value.strip("'")).parent
    assert cells.is_dir()
    notebook.manager.shutdown_wait_time = PATIENCE  # or it is killed before its exit handlers
    notebook.close()
    assert not cells.exists()


def test_the_notebook_survives_quit_and_interrupts(open_notebook, kernel_cell):
    notebook = open_notebook()
    notebook.run("%load_ext pkdb\nimport os, time\nfirst = os.getpid()")
    notebook.run(kernel_cell)
    careful = (
        "%%pkdb -c 'break scale' -c continue\ntry:\n    pk.parallel_for(4, scale, v=np.zeros(4), by=0)\n"
    )
    careful += "    print('went on')\nfinally:\n    print('cleaned up')"
    for answer in ("quit", INTERRUPT):
        shown = notebook.run(careful, answer)
        assert "cleaned up" in shown and "went on" not in shown and notebook.status == "ok"
    waits = "go = False\nprint('waiting', flush=True)\nwhile not go: time.sleep(0.01)\n'went on'"
    notebook.on_text["waiting\n"] = notebook.manager.interrupt_kernel
    shown = notebook.run("%%pkdb\n" + waits, "continue", "go = True", "continue")
    assert "Program interrupted" in shown and notebook.value == "'went on'"
    assert "KeyboardInterrupt" in notebook.run(waits)
    notebook.run("first == os.getpid(), input()", "its own line")
    assert notebook.value == "(True, 'its own line')"


def test_a_triton_kernel_that_is_older_than_the_extension(open_notebook, tmp_path_factory):
    pytest.importorskip("triton")
    env = environment(tmp_path_factory.getbasetemp() / "notebook") | simulated_gpu.environment()
    notebook = open_notebook(env)
    notebook.run(
        f"import sys; sys.path.append({str(PROGRAMS / 'triton')!r})\n"
        "from device import torch\nimport triton, triton.language as tl\n"
        "@triton.jit\ndef fill(out):\n    at = tl.arange(0, 8)\n    tl.store(out + at, at * 2.0)\n"
        "out = torch.zeros(8, device='cuda')\nfill[(1,)](out);"
    )
    notebook.run("%load_ext pkdb")
    shown = notebook.run(
        "%%pkdb\nfill[(1,)](out);", "break fill", "continue", "next", "p at.sum()", "continue"
    )
    assert "CUDA kernel breakpoint hit at cell1.py:6" in shown and "at.sum() = 28" in shown
    shown = notebook.run("%%pkdb --batch --check bounds\nfill[(1,)](torch.zeros(4, device='cuda'))")
    assert "Bounds check failed at cell1.py:7" in shown


def test_an_interrupt_in_a_long_kernel(open_notebook):
    """It is diagnosed, and the cell ends when the kernel does: here when a thread opens its gate."""
    notebook = open_notebook()
    notebook.run("%load_ext pkdb")
    notebook.run(
        "import numpy as np, os, pykokkos as pk, threading, time\n"
        "@pk.workunit\ndef spin(i: int, gate: pk.View1D[pk.int32]):\n    gate[1] = 1\n"
        "    while pk.atomic_fetch_add(gate, [0], 0) == 0:\n        pass\n"
        "def attend():\n    while not gate[1]: time.sleep(0.01)\n    print('spinning', flush=True)\n"
        "    while not os.path.exists('open'): time.sleep(0.01)\n    gate[0] = 1\n"
        "gate = np.zeros(2, np.int32)"
    )
    notebook.on_text["kernel hang in spin"] = (notebook.folder / "open").touch
    notebook.on_text["spinning"] = notebook.manager.interrupt_kernel
    launch = "threading.Thread(target=attend).start()\npk.parallel_for(1, spin, gate=gate)\nprint('went on')"
    shown = notebook.run("%%pkdb -c continue\n" + launch)
    assert "OpenMP kernel hang in spin" in shown and "went on" not in shown
    notebook.run("gate.tolist()")
    assert notebook.value == "[1, 1]"


@pytest.mark.stock
def test_stock_pykokkos(open_notebook, tmp_path):
    (tmp_path / "stock_kernel.py").write_text(KERNEL_FILE)
    notebook = open_notebook()
    notebook.run(
        f"%load_ext pkdb\nimport sys; sys.path.append({str(tmp_path)!r})\nfrom stock_kernel import *"
    )
    launch = (
        "%%pkdb -c 'tbreak fill if i == 2' -c continue\nv = np.zeros(4)\npk.parallel_for(4, fill, v=v)\nv[3]"
    )
    assert "i + 40 = 42" in notebook.run(launch, "p i + 40", "continue") and "3.0" in notebook.value
