"""The cache stays within its size, and gives up only what is pkdb's and not in use."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from driver import PROGRAMS, run

# Asks for each entry that it is given, with one megabyte in it, and holds them until its input ends.
USER = """if True:
    import os, sys
    from pkdb.common import cache
    for name in sys.argv[1:]:
        if name == "open":
            product = cache.open_folder("kind", name) / str(os.getpid())
            product.write_bytes(bytes(1 << 20))
        else:
            product = cache.entry("kind", name, lambda to: (to / "it").write_bytes(bytes(1 << 20))) / "it"
        assert product.stat().st_size == 1 << 20
    print("ready", flush=True)
    sys.stdin.read()
    assert product.stat().st_size == 1 << 20
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PKDB_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PKDB_CACHE_SIZE", "3.5M")
    return tmp_path


def use(*names):
    done = subprocess.run([sys.executable, "-c", USER, *names], input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def kept(root):
    return sorted(os.listdir(root / "kind"))


def test_the_least_recently_used_goes(root):
    for name in "abcad":
        use(name)
    assert kept(root) == ["a", "c", "d"]


def test_what_a_running_program_has_used_stays_until_it_ends(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", USER, "a"], **pipes) as running:
        assert running.stdout.readline() == b"ready\n"
        use(*"bcde")
        assert kept(root) == list("abcde")
        use("f")
        assert kept(root) == list("aef")
        running.kill()
    use("g")
    assert kept(root) == list("efg")


def test_other_files_in_the_folder_stay(root, monkeypatch):
    monkeypatch.setenv("PKDB_CACHE_SIZE", "0")
    use("a")
    shutil.copytree(root / "kind" / "a", root / "kind" / "copy")
    others = [root / "notes.txt", root / "kind" / "open" / "mine", root / "kernels" / ("0" * 32) / "mine"]
    for file in others:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    for name in ("open", "b", "c"):
        use(name)
    assert kept(root) == ["c", "copy", "open"]
    assert [file.read_text() for file in others] == ["mine"] * 3


def test_a_folder_that_every_run_adds_to_is_bounded_too(root):
    counts = []
    for _ in range(6):
        use("open")
        counts.append(len(os.listdir(root / "kind" / "open")))
    assert counts == [1, 2, 3, 4, 1, 2]


def test_what_a_build_left_when_all_were_killed_goes(root):
    leaves = (
        "import os, pathlib; from pkdb.common import cache; "
        "cache.removing_if_killed = lambda *_: open(os.devnull); "
        "cache.entry('kind', 'killed', lambda _: os._exit(0))"
    )
    subprocess.run([sys.executable, "-c", leaves], check=True)
    assert len(kept(root)) == 2
    use(*"abcd")
    assert kept(root) == list("abcd")


def test_many_runs_at_once_never_lose_an_entry(root):
    orders = [[str((first + step * first) % 11) for step in range(3)] for first in range(1, 13)]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda names: use(*names), orders)) == {""}
    use("last")
    assert len(kept(root)) <= 3


def test_a_size_that_is_none_removes_nothing(root, monkeypatch):
    use(*"abc")
    monkeypatch.setenv("PKDB_CACHE_SIZE", "plenty")
    assert use(*"de").count("Set it to a size such as 500M or 10G") == 1
    assert kept(root) == list("abcde")


def test_a_run_keeps_its_own_kernels_in_a_cache_with_no_room(root, monkeypatch):
    monkeypatch.setenv("PKDB_CACHE_SIZE", "1K")
    use("a")
    done = run("--batch", "--runtime=embedded", PROGRAMS / "robustness" / "clean.py")
    assert (done.status, done.output) == (0, "sum 42.0\n")
    assert kept(root) == []
    assert len(list(root.glob("kernels/*/kernel.so"))) == 1
