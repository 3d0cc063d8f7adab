"""The mailbox under real threads. The simulated GPU has one thread, and so cannot judge it."""

import subprocess
from pathlib import Path

from driver import PATIENCE, ROOT

SOURCES = ["parking/memory.cpp", "parking/service.cpp", "transport/mailbox_link.cpp", "support/fd.cpp"]


def test_the_protocol_under_thread_sanitizer(tmp_path):
    files = [*(ROOT / "src" / name for name in SOURCES), Path(__file__).with_name("mailbox_race.cpp")]
    options = ["-std=c++20", "-g1", "-fsanitize=thread", "-Wno-tsan", f"-I{ROOT / 'src'}"]
    subprocess.run(
        ["g++", *options, "-x", "c++", "-", "-lfmt", "-o", tmp_path / "race"],
        input="".join(f'#include "{file}"\n' for file in files),
        text=True,
        check=True,
    )
    # The sanitizer cannot place its shadow memory where addresses are as random as some kernels make them.
    done = subprocess.run(
        ["setarch", "-R", tmp_path / "race"], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "301 stops\n", "")
