"""The build cache."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from pkdb.common import cache


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("PKDB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Builder:
    def __init__(self) -> None:
        self.builds = 0

    def __call__(self, folder: Path) -> None:
        self.builds += 1
        (folder / "product").write_text("whole")


def test_an_entry_is_built_once() -> None:
    build = Builder()
    assert (
        cache.entry("kind", "a", build) == cache.entry("kind", "a", build) != cache.entry("kind", "b", build)
    )
    assert build.builds == 2


def test_keys_keep_their_parts_apart() -> None:
    assert cache.key("ab", "c") != cache.key("a", "bc")


@pytest.mark.parametrize("file", ["product", "manifest.json"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_text("[1]")], ids=["gone", "changed"]
)
def test_a_damaged_entry_is_rebuilt(file: str, damage: Callable[[Path], object]) -> None:
    build = Builder()
    damage(cache.entry("kind", "a", build) / file)
    assert (cache.entry("kind", "a", build) / "product").read_text() == "whole"
    assert build.builds == 2


def test_a_failed_build_leaves_nothing(folder: Path) -> None:
    def fail(scratch: Path) -> None:
        (scratch / "product").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("kind", "a", fail)
    assert list((folder / "kind").iterdir()) == []


def test_an_unwritable_cache_gives_way_to_a_temporary_one(
    folder: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    folder.write_text("a file, where a folder should be")
    build = Builder()
    assert cache.entry("kind", "a", build) == cache.entry("kind", "a", build)
    assert build.builds == 1
    assert capsys.readouterr().err.count("Set PKDB_CACHE_DIR") == 1


def test_the_default_place(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("PKDB_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.root() == tmp_path / "pkdb"


def test_concurrent_runs_share_one_build(tmp_path: Path) -> None:
    program = """if True:
        import sys
        from pkdb.common import cache
        def build(folder):
            print("built", end=" ")
            (folder / "product").write_bytes(bytes(20_000_000))
        print("ready", flush=True)
        sys.stdin.read()
        print((cache.entry("kind", "a", build) / "product").stat().st_size)
    """
    read_end, write_end = os.pipe()
    command = [sys.executable, "-c", program]
    runs = [subprocess.Popen(command, stdin=read_end, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [run.stdout.readline() for run in runs] == ["ready\n"] * 4
    os.close(write_end)
    os.close(read_end)
    assert sorted(run.communicate()[0] for run in runs) == ["20000000\n"] * 3 + ["built 20000000\n"]
