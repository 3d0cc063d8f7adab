"""A program is debugged alike however it was saved, named or started."""

import os
import re
import shutil

import pytest
from backends import BACKENDS, only_on
from driver import PROGRAMS, line_of, run

CLEAN = PROGRAMS / "robustness" / "clean.py"
TEXT = CLEAN.read_text()
COMMANDS = [
    f"break {{file}}{line_of(CLEAN, 'first')} if index == 5",
    f"break {{file}}{line_of(CLEAN, 'report')}",
    "run",
    "next",
    "print scaled",
    "scaled = 100.0",
    "step",
    "next",
    "locals",
    "up",
    "print index, factor",
    "continue",
    "p float(values[5])",
    "continue",
]
FACTS = [
    r"kernel breakpoint hit at .*:14\n  fill, iteration 5 of 8",
    r"-> scaled: float = index \* factor  # first\n",
    r"scaled = 15\.0\n",
    r"\(8\)half\(\)\n-> result: float = amount / 2\.0  # helper\n",
    r"amount = 100\.0\nresult = 50\.0\n",
    r"index, factor = \(5, 3\.0\)",
    r"\(21\)main\(\)\n",
    r"\) 50\.0\n",
    r"sum 84\.5\n",
]


def renamed(text, names):
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


@pytest.fixture
def check(backend, tmp_path):

    def check(*program, names=None, file="", **options):
        commands = [renamed(command, names or {}).format(file=file) for command in COMMANDS]
        done = run(*backend.options, *program, commands=commands, **{"cwd": tmp_path, **options})
        output = renamed(done.output, {new: old for old, new in (names or {}).items()})
        assert re.search(".*".join(FACTS), output, re.S), done.output
        assert "***" not in output and done.status == 0

    return check


def with_first_line(line):
    return line + "\n" + TEXT.partition("\n")[2]


def ending_with(text):
    return TEXT.removesuffix("main()\n") + text + "\n"


SAVED = {
    "clean": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "tabs": TEXT.replace("    ", "\t").encode(),
    "coding-line": (with_first_line("# coding: latin-1") + "# déjà vu\n").encode("latin-1"),
    "no-last-newline": TEXT.rstrip().encode(),
    "chdir": with_first_line("import os; os.chdir('/')").encode(),
    "thread": ending_with(
        "import threading\nt = threading.Thread(target=main)\nt.start()\nt.join()"
    ).encode(),
    "signal-handlers": ending_with(
        "import signal\n"
        "for number in (signal.SIGINT, signal.SIGTRAP, signal.SIGCHLD, signal.SIGALRM):\n"
        "    signal.signal(number, lambda *_: None)\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)\n"
        "main()\n"
        "signal.setitimer(signal.ITIMER_REAL, 0)"
    ).encode(),
}
NAMES = {
    "non-ascii": {"scaled": "größe", "amount": "λ", "index": "索引"},
    "c++-keywords": {"scaled": "double", "amount": "new", "factor": "template", "result": "this"},
    "alias": {"pk": "kokkos_py"},
}


@pytest.mark.parametrize("way", SAVED)
@only_on(on_gpu=False)
def test_contents(check, tmp_path, way):
    (tmp_path / "program.py").write_bytes(SAVED[way])
    check("program.py")


# Stock PyKokkos cannot compile the other names.
@pytest.mark.parametrize(
    ("backend", "way"),
    [*(BACKENDS[0].case(way, id=way) for way in NAMES), BACKENDS[1].case("alias", id="alias")],
)
def test_names(check, tmp_path, way):
    (tmp_path / "program.py").write_text(renamed(TEXT, NAMES[way]))
    check("program.py", names=NAMES[way])


@pytest.mark.parametrize(
    "path", ["my work/a program.py", 'it\'s "quoted" $HOME `x`/program.py', "größe/é.py"]
)
@only_on(on_gpu=False)
def test_paths(check, tmp_path, path):
    (tmp_path / path).parent.mkdir()
    (tmp_path / path).write_text(TEXT)
    check(path)


@only_on(on_gpu=False)
def test_symlinks(check, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/original.py").write_text(TEXT)
    (tmp_path / "real/link.py").symlink_to("original.py")
    (tmp_path / "folder").symlink_to("real")
    check("folder/link.py")
    check("real/original.py", file="folder/link.py:")


@only_on(on_gpu=False)
def test_a_read_only_folder(check, tmp_path):
    folder = tmp_path / "frozen"
    folder.mkdir()
    (folder / "program.py").write_text(TEXT)
    folder.chmod(0o555)
    through = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if through and not (shutil.which("setpriv") and run("--version", through=through).status == 0):
        pytest.skip("root can write anywhere, and setpriv cannot stop it here")
    check("program.py", cwd=folder, through=through)
    assert os.listdir(folder) == ["program.py"]


@only_on(on_gpu=False)
def test_under_pytest(check, tmp_path):
    (tmp_path / "test_it.py").write_text(ending_with("def test_it():\n    main()"))
    check("-m", "pytest", "-qs", "-p", "no:cacheprovider", "test_it.py", file="test_it.py:")


@pytest.mark.parametrize("name", ["heavy", "torch"])
def test_a_lazy_module_stays_unloaded(tmp_path, name):
    (tmp_path / f"{name}.py").write_text("print('loaded')\n")
    lazily = (
        "import importlib.util as util, sys\n"
        f"spec = util.find_spec({name!r})\n"
        "spec.loader = util.LazyLoader(spec.loader)\n"
        "sys.modules[spec.name] = util.module_from_spec(spec)\n"
        "spec.loader.exec_module(sys.modules[spec.name])\n"
        "main()\n"
        "print('wanted')\n"
        "sys.modules[spec.name].__doc__"
    )
    (tmp_path / "program.py").write_text(ending_with(lazily))
    commands = ["tbreak fill", "run", "continue"]
    output = run("--runtime=embedded", "program.py", commands=commands, cwd=tmp_path).output
    assert "kernel breakpoint hit" in output
    assert "wanted\nloaded\n" in output
