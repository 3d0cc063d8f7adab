"""Runs a g++ command of PyKokkos' build with Kokkos' and pybind11's headers precompiled.

A program of its own, in front of the command. Parsing those headers is about half of a kernel's compile time.
Precompiling them costs as much as a kernel and some 170 MB, so it waits until a second kernel needs the same.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

# How the source of every kernel begins.
_HEADERS = ("pybind11/pybind11.h", "Kokkos_Core.hpp", "Kokkos_Random.hpp", "Kokkos_Sort.hpp")
# Every other option must match: g++ accepts a header precompiled at another -O level, and then crashes.
_KERNEL_ONLY = re.compile(r"-Dpk_.*|-DSPACE=.*|-D\w+_EXPORTS|-I(.*/)?\.\.|-MD|-fdump-.*")
_BEFORE_A_FILE = ("-c", "-o", "-MF", "-MT")


def _header_options(command: list[str]) -> list[str]:
    """The command without its files and without what the headers do not depend on."""
    files = {
        index + offset for index, word in enumerate(command) if word in _BEFORE_A_FILE for offset in (0, 1)
    }
    kept = [word for index, word in enumerate(command) if index not in files]
    return [word for word in kept if not _KERNEL_ONLY.fullmatch(word)]


def _precompiled_header(command: list[str]) -> Path | None:
    from pkdb.common import cache

    options = _header_options(command)
    folders = [Path(word.removeprefix("-I")) for word in options]
    # g++ does not notice that a header has changed since, so an upgrade must change the key.
    stamps = [
        (each / name).stat().st_mtime_ns for each in folders for name in _HEADERS if (each / name).exists()
    ]
    key = cache.key(repr((options, stamps)), cache.program_version(command[0]))
    wanted = cache.open_folder("stock-headers", f"{key}.notes") / "wanted"
    if not wanted.exists():
        wanted.touch()
        return None

    def build(folder: Path) -> None:
        (folder / "kokkos.hpp").write_text(
            "#pragma once\n" + "".join(f"#include <{each}>\n" for each in _HEADERS)
        )
        subprocess.run([*options, "-x", "c++-header", folder / "kokkos.hpp"], capture_output=True, check=True)

    return cache.entry("stock-headers", key, build) / "kokkos.hpp"


def main(command: list[str]) -> None:
    try:
        header = _precompiled_header(command)
    except (OSError, subprocess.CalledProcessError):
        header = None  # the kernel's own compilation reports whatever matters
    try:
        if header is not None:
            # Where g++ finds the precompiled form unfit, it reads the header itself.
            done = subprocess.run([*command, "-include", header], stderr=subprocess.PIPE, check=False)
            if done.returncode == 0 or (
                done.returncode == 1 and b"internal compiler error" not in done.stderr
            ):
                sys.stderr.buffer.write(done.stderr)
                sys.exit(done.returncode)
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"error: cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[4]))
    main(sys.argv[1:])
