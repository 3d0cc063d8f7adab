"""`show` and `save`, at a stop in a real OpenMP kernel and at the host prompt."""

import re
import struct
import zlib

import numpy as np
import pytest
from driver import PROGRAMS, ROOT, line_of

PROGRAM = PROGRAMS / "kokkos/marked_grid.py"


@pytest.fixture(params=["in kernel", "at launch"])
def pkdb(request, start):
    pkdb = start("--runtime=embedded", PROGRAM)
    pkdb.send(f"break {line_of(PROGRAM, request.param)}")
    pkdb.send("run")
    assert pkdb.prompt == ("(pkdb-omp) " if request.param == "in kernel" else "(pkdb) ")
    return pkdb


def read_png(path):
    data = path.read_bytes()
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    chunks, at = {}, 8
    while at < len(data):
        (size,) = struct.unpack_from(">I", data, at)
        chunk = data[at + 4 : at + 8 + size]
        assert struct.unpack_from(">I", data, at + 8 + size) == (zlib.crc32(chunk),)
        chunks[chunk[:4]], at = chunk[4:], at + 12 + size
    width, height = struct.unpack_from(">2I", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    return rows[:, 1:].reshape(height, width, 3)


def test_pictures_and_files(pkdb, tmp_path):
    documented = re.search(r"show grid\n(.*?)```", (ROOT / "docs/kernel-stops.md").read_text(), re.S)[1]
    assert pkdb.send("show grid") == documented

    lone = pkdb.send("show np.where(np.arange(90000).reshape(300, 300) == 45150, np.nan, 0.0)").splitlines()
    assert "1 NaN (first at [150, 150])" in lone[0]
    assert [row.split()[0] for row in lone[1:-2] if "N" in row] == ["150"]
    assert "A cell is 10 x 4 elements" in lone[-1]
    assert "|iI|" in pkdb.send("show np.array([-np.inf, np.inf])")
    assert "|.@|" in pkdb.send("show np.array([-1.7e308, 1.7e308])")

    assert "NaN magenta" in pkdb.send("show grid 'a map.png'")
    pixels = read_png(tmp_path / "a map.png")
    cells = pixels[:: len(pixels) // 3, :: len(pixels) // 3]
    assert cells.shape == (3, 12, 3)
    assert np.argwhere((cells == (255, 0, 255)).all(-1)).tolist() == [[1, 4]]
    assert cells[0, 0].sum() < cells[1, 6].sum() < cells[2, 11].sum()

    assert pkdb.send("save grid[:, ::4].T out.npy") == f"Wrote {tmp_path / 'out.npy'}: 3 x 3 float64\n"
    expected = [[0, 12, np.inf], [4, np.nan, 28], [8, 20, 32]]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    assert "widened from bfloat16" in pkdb.send("save narrow out.npy")

    for command, complaint in {
        "show": "Usage: show",
        "show 5": "one number",
        "show grid[:0]": "empty",
        "show nothing": "NameError",
        "save grid": "Usage: save",
        "save 'text' out.npy": "not an array of numbers",
        "save grid no/folder.npy": "cannot write",
    }.items():
        assert re.fullmatch(rf"\*\*\* .*{complaint}.*\n", pkdb.send(command))
    assert np.load(tmp_path / "out.npy").tolist() == [1.5, -3.0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a map.png", "out.npy"]
