"""A full disk, a damaged cache and a shared one cost time, never the run."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from driver import PROGRAMS, line_of, run

CLEAN = PROGRAMS / "robustness" / "clean.py"
COMMANDS = [f"break {line_of(CLEAN, 'first')} if index == 5", "run", "print factor", "continue", "continue"]


def debug(cache, through=(), **env):
    done = run(
        "--runtime=embedded",
        CLEAN,
        commands=COMMANDS,
        env={"PKDB_CACHE_DIR": str(cache), **env},
        through=through,
    )
    assert "factor = 3.0\n" in done.output and "sum 42.0\n" in done.output, done.output
    assert done.status == 0
    return done.output


def test_a_full_disk(tmp_path):
    """The disk is a small file system that only this run sees. Home and TMPDIR are on it too."""
    fill = 'mount -t tmpfs -o size=64k tmpfs "$0" && head -c 65536 /dev/zero >"$0/filler" && exec "$@"'
    through = ["unshare", "--mount", "--map-root-user", "sh", "-c", fill, tmp_path]
    if not shutil.which("unshare") or run("--version", through=through).status != 0:
        pytest.skip("a private file system cannot be mounted here")
    output = debug(tmp_path / "cache", through, HOME=str(tmp_path), TMPDIR=str(tmp_path))
    assert output.count("(No space left on device), so this run's builds will not be kept") == 1


def test_runs_that_share_a_cache_and_damage_to_it(tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(debug, [tmp_path, tmp_path]))
    (library,) = tmp_path.glob("kernels/*/kernel.so")
    assert list((tmp_path / "kernels").iterdir()) == [library.parent]
    whole = library.read_bytes()
    library.write_bytes(whole[: len(whole) // 2])
    debug(tmp_path)
    assert len(library.read_bytes()) == len(whole)
