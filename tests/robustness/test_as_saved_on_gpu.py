"""test_as_saved.py for the GPU's languages. A run is dear there, so each has several habits at once."""

import os
import re
import shutil

import pytest
import simulated_gpu
from driver import PROGRAMS, line_of, run
from robustness.test_as_saved import CLEAN, renamed

AWKWARD_PATH = 'it\'s "größe" $HOME/a program.py'
NAMES = {"scaled": "größe", "amount": "new", "factor": "template", "result": "λ"}
ALIASES = {"pk": "kokkos_py", "tl": "language"}
IN_A_THREAD = """\
import os, signal, threading
os.chdir("/")
for number in (signal.SIGINT, signal.SIGTRAP, signal.SIGCHLD):
    signal.signal(number, lambda *_: None)
thread = threading.Thread(target=main)
thread.start()
thread.join()
# déjà vu
"""


def on_gpu(*values, marks=()):
    return pytest.param(*values, "real", marks=[pytest.mark.gpu, *marks])


@pytest.mark.parametrize("way", ["bytes", "habits", "names"])
@pytest.mark.parametrize(
    ("language", "gpu"),
    [
        ("triton", "simulated"),
        ("cute", "simulated"),
        on_gpu("triton"),
        on_gpu("cute"),
        on_gpu("embedded"),
        on_gpu("stock", marks=[pytest.mark.stock]),
    ],
)
def test_as_saved(tmp_path, language, gpu, way):
    env = simulated_gpu.environment() if gpu == "simulated" else {}
    if language in ("embedded", "stock"):
        clean, options = CLEAN, ["--runtime", language]
        text = clean.read_text().replace("import numpy as", "import cupy as")
        text = text.replace("(8, fill", "(pk.RangePolicy(pk.ExecutionSpace.Cuda, 0, 8), fill")
        text = text.replace(
            "    values = np", "    pk.set_default_space(pk.ExecutionSpace.Cuda); values = np"
        )
    else:
        pytest.importorskip("triton" if language == "triton" else "cutlass")
        if shutil.which("nvcc") is None:
            pytest.skip("nvcc is not installed")
        clean, options = CLEAN.with_name(f"clean_{language}.py"), []
        text = clean.read_text()
        stand_ins = [PROGRAMS / "cute/stand_ins", PROGRAMS / "cute"] if gpu == "simulated" else []
        folders = [PROGRAMS / "triton"] if language == "triton" else stand_ins
        folders += filter(None, [os.environ.get("PYTHONPATH")])
        env = env | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "TRITON_DEFAULT_FP_FUSION": "1"}

    program, names = tmp_path / "program.py", {}
    if way == "bytes":
        original = tmp_path / AWKWARD_PATH
        original.parent.mkdir()
        original.write_bytes(text.rstrip().replace("    ", "\t").replace("\n", "\r\n").encode("utf-8-sig"))
        program.symlink_to(original)
    elif way == "habits":
        body = text.partition("\n")[2].removesuffix("main()\n")
        program.write_bytes(f"# coding: latin-1\n{body}{IN_A_THREAD}".encode("latin-1"))
    else:
        names = ALIASES if language == "stock" else ALIASES | NAMES  # Stock cannot compile the others.
        program.write_text(renamed(text, names))

    first, helper = line_of(clean, "first"), line_of(clean, "helper")
    assigns = language != "cute"  # Its numbers are read-only.
    commands = [f"break {first} if index == 5", "run", "next", "print scaled", *["scaled = 100.0"] * assigns]
    commands += ["step", "next", "print amount, result", "up", "print index, factor", "continue"]
    done = run(*options, program, commands=[renamed(each, names) for each in commands], env=env, cwd=tmp_path)
    facts = [
        rf"CUDA kernel breakpoint hit at .*:{first}\n  fill, \w+ 5 of 8",
        r"scaled = 15\.0\n",
        rf"\({helper}\)half\(\)\n-> result.* = amount / 2\.0  # helper\n",
        r"amount, result = \(100\.0, 50\.0\)" if assigns else r"amount, result = \(15\.0, 7\.5\)",
        r"index, factor = \(5, 3\.0\)",
        r"sum 84\.5\n" if assigns else r"sum 42\.0\n",
    ]
    output = renamed(done.output, {new: old for old, new in names.items()})
    assert re.search(".*".join(facts), output, re.S), done.output
    assert "***" not in output and done.status == 0
