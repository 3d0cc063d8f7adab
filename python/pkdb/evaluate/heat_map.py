"""An array as a picture: text for a terminal, or a PNG.

An array that is too large for the picture is cut into cells. A cell shows the worst that it holds, since an
average would hide it: a NaN, else an infinity, else the value of the greatest magnitude.
"""

from __future__ import annotations

import math
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from pkdb.evaluate.indexing import Array

_GLYPHS = ".:-=+*#%@"
_TEXT_ROWS = 32
_PNG_CELLS = 2048  # along either side, at most
_PNG_PIXELS = 512  # a small array is enlarged towards this
# From dark blue through green to yellow, so that the three marks, which are reds and white, stand out.
_RAMP = np.array([(40, 30, 100), (45, 105, 145), (35, 165, 130), (130, 210, 75), (250, 230, 40)])
_MARKS = (
    ("N", "NaN", "magenta", (255, 0, 255), np.isnan),
    ("I", "+inf", "red", (230, 20, 20), np.isposinf),
    ("i", "-inf", "white", (255, 255, 255), np.isneginf),
)


def _pooled(values: Array, steps: tuple[int, int]) -> Array:
    for axis, step in enumerate(steps):
        starts = np.arange(0, values.shape[axis], step)
        # These two pass a NaN on.
        high, low = np.maximum.reduceat(values, starts, axis), np.minimum.reduceat(values, starts, axis)
        values = np.where(np.abs(low) > np.abs(high), low, high)
    return values


@dataclass
class HeatMap:
    label: str
    values: Array  # real, with the array's own shape
    dtype: str

    def __post_init__(self) -> None:
        finite = self.values[np.isfinite(self.values)]
        self._range = (finite.min().item(), finite.max().item()) if finite.size else None

    def _summary(self) -> str:
        shape = " x ".join(map(str, self.values.shape))
        parts = [f"{self.label}: {shape} {self.dtype}"]
        if self._range:
            parts.append("min {:.6g}, max {:.6g}".format(*self._range))
        for _, name, _, _, test in _MARKS:
            found = test(self.values)
            if count := np.count_nonzero(found):
                first = ", ".join(map(str, np.unravel_index(found.argmax(), found.shape)))
                parts.append(f"{count} {name} (first at [{first}])")
        return ", ".join(parts)

    def _cells(self, rows: int, columns: int) -> tuple[Array, tuple[int, int], list[str]]:
        """The cells, the elements along each side of one, and what the reader must be told of that."""
        table = self.values.reshape(-1, self.values.shape[-1])
        notes = ["The leading dimensions are stacked as rows."] if self.values.ndim > 2 else []
        steps = math.ceil(table.shape[0] / rows), math.ceil(table.shape[1] / columns)
        if steps != (1, 1):
            notes.append(f"A cell is {steps[0]} x {steps[1]} elements, and shows the greatest in magnitude.")
        return _pooled(table, steps).astype(np.float64), steps, notes

    def _levels(self, cells: Array) -> Array:
        """From 0 to 1. Halved first, because the range itself may not fit in a float."""
        low, high = self._range or (0, 0)
        finite = np.where(np.isfinite(cells), cells, low)
        return np.asarray((finite / 2 - low / 2) / ((high / 2 - low / 2) or 1))

    def _colours(self, cells: Array) -> Array:
        levels, knots = self._levels(cells), np.linspace(0, 1, len(_RAMP))
        colours = np.stack([np.interp(levels, knots, channel) for channel in _RAMP.T], -1).astype(np.uint8)
        for *_, colour, test in _MARKS:
            colours[test(cells)] = colour
        return colours

    def text(self, columns: int, coloured: bool) -> str:
        margin = len(str(math.prod(self.values.shape[:-1]) - 1))
        cells, steps, notes = self._cells(_TEXT_ROWS, max(8, columns - margin - 3))
        glyphs = np.array(list(_GLYPHS))[np.rint(self._levels(cells) * (len(_GLYPHS) - 1)).astype(int)]
        key = [f"{self._range[0]:.6g} {_GLYPHS} {self._range[1]:.6g}"] if self._range else []
        for glyph, name, *_, test in _MARKS:
            glyphs[test(cells)] = glyph
            key += [f"{glyph} {name}"] * bool(test(self.values).any())
        lines = [self._summary()]
        for number, (row, colours) in enumerate(zip(glyphs, self._colours(cells), strict=True)):
            painted = (f"\x1b[30;48;2;{r};{g};{b}m{at}" for at, (r, g, b) in zip(row, colours, strict=True))
            body = "".join(painted) + "\x1b[0m" if coloured else "".join(row)
            lines.append(f"{number * steps[0]:>{margin}} |{body}|")
        return "\n".join([*lines, "   ".join(key), *notes])

    def png(self) -> tuple[bytes, str]:
        """The file, and its legend."""
        cells, _, notes = self._cells(_PNG_CELLS, _PNG_CELLS)
        scale = max(1, _PNG_PIXELS // max(cells.shape))
        height = max(scale, 32) if cells.shape[0] == 1 else scale
        pixels = self._colours(cells).repeat(height, 0).repeat(scale, 1)
        chunks = {
            b"IHDR": struct.pack(">2I5B", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0),
            b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
            b"IEND": b"",
        }
        data = b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
            for kind, body in chunks.items()
        )
        marks = "".join(f", {name} {colour}" for _, name, colour, _, test in _MARKS if test(cells).any())
        return data, "\n".join([self._summary(), f"Low is blue, high yellow{marks}.", *notes])
