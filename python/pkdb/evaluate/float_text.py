"""What `np.array2string` gives for a whole array of floats with `floatmode="unique"`, many times sooner.

NumPy finds each element's shortest digits twice, and lays the text out a word at a time.
"""

from __future__ import annotations

import numpy as np

from pkdb import _core
from pkdb.evaluate.indexing import Array, Shape

_TYPES = (np.float16, np.float32, np.float64)
_USUAL_OPTIONS = {"sign": "-", "nanstr": "nan", "infstr": "inf", "formatter": None, "legacy": False}


def _nested(words: str, shape: Shape, indent: int, width: int) -> str:
    if len(shape) == 1:
        each = len(words) // shape[0]
        step = each * max(1, (width + 1 - indent) // each)
        lines = [words[at : at + step][:-2] for at in range(0, len(words), step)]
    else:
        step = len(words) // shape[0]
        parts = (words[at : at + step] for at in range(0, len(words), step))
        lines = [_nested(part, shape[1:], indent + 1, width - 1) for part in parts]
    return "[" + ("," + "\n" * max(1, len(shape) - 1) + " " * indent).join(lines) + "]"


def float_text(array: Array, prefix: str, width: int) -> str | None:
    """With `, ` between the elements. None for any array that is better left to NumPy."""
    options: dict[str, object] = {**np.get_printoptions()}
    if array.dtype not in _TYPES or any(options[key] != each for key, each in _USUAL_OPTIONS.items()):
        return None
    numbers = array.ravel()
    finite = numbers[np.isfinite(numbers)]
    if finite.size == 0:
        return None
    sizes = np.abs(finite[finite != 0])
    # The extremes decide the notation, by a rule that differs between NumPy's releases.
    is_scientific = sizes.size and "e" in np.array2string(np.array([sizes.min(), sizes.max()]))
    brief = exact = numbers
    if array.dtype == np.float16:  # C++ has no such type, so its shortest digits go as doubles.
        patterns, places = np.unique(numbers.view(np.uint16), return_inverse=True)
        brief = patterns.view(np.float16).astype(str).astype(np.float64)[places]
        exact = numbers.astype(np.float64)
    words = _core.float_columns(brief, exact, bool(is_scientific))
    return _nested(words, array.shape, len(prefix) + 1, width)
