"""What `np.array2string` gives for a whole array of floats with `floatmode="unique"`, several times sooner.

NumPy finds each element's shortest digits twice, and lays the text out a word at a time.
"""

from __future__ import annotations

import math

import numpy as np

from pkdb.evaluate.indexing import Array, Shape

_MOST_DIGITS = {"float16": 5, "float32": 9, "float64": 17}
_USUAL_OPTIONS = {"sign": "-", "nanstr": "nan", "infstr": "inf", "formatter": None, "legacy": False}


def _positional(numbers: Array) -> list[str] | None:
    texts = list(map(str, numbers))
    if "e" in "".join(texts):
        return None
    parts = [text.removesuffix("0").partition(".") for text in texts]
    right = max(len(fraction) for _, _, fraction in parts)
    return [whole + point + fraction.ljust(right) if point else whole for whole, point, fraction in parts]


def _scientific(numbers: Array, sizes: Array) -> list[str] | None:
    if float(sizes.min()) < 1e-98 or float(sizes.max()) > 1e99:  # Exponents would differ in length.
        return None
    digits, most = 1, _MOST_DIGITS[numbers.dtype.name]
    for text in map(str, sizes):
        if (digits := max(digits, len(text.partition("e")[0].replace(".", "").strip("0")))) == most:
            break
    words = list(map(f"%#.{digits - 1}e".__mod__, numbers.tolist()))
    # Only at a power of two may the nearest digits mean another number, since the one below it is closer.
    for at in np.flatnonzero(np.abs(np.frexp(numbers)[0]) == 0.5):
        words[at] = np.format_float_scientific(numbers[at], digits - 1, min_digits=digits - 1)
    return words


def _nested(words: list[str], shape: Shape, indent: int, width: int) -> str:
    if len(shape) == 1:
        step = max(1, (width + 1 - indent) // (len(words[0]) + 2))
        lines = [", ".join(words[at : at + step]) for at in range(0, len(words), step)]
    else:
        step = math.prod(shape[1:])
        parts = (words[at : at + step] for at in range(0, len(words), step))
        lines = [_nested(part, shape[1:], indent + 1, width - 1) for part in parts]
    return "[" + ("," + "\n" * max(1, len(shape) - 1) + " " * indent).join(lines) + "]"


def float_text(array: Array, prefix: str, width: int) -> str | None:
    """With `, ` between the elements. None for any array that is better left to NumPy."""
    options: dict[str, object] = {**np.get_printoptions()}
    if array.dtype.name not in _MOST_DIGITS or any(
        options[key] != each for key, each in _USUAL_OPTIONS.items()
    ):
        return None
    numbers = array.ravel()
    finite = numbers[np.isfinite(numbers)]
    if finite.size == 0:
        return None
    sizes = np.abs(finite[finite != 0])
    # The extremes decide the notation, by a rule that differs between NumPy's releases.
    is_scientific = sizes.size and "e" in np.array2string(np.array([sizes.min(), sizes.max()]))
    words = _scientific(numbers, sizes) if is_scientific else _positional(numbers)
    if words is None:
        return None
    longest = max(map(len, words))
    return _nested([word.rjust(longest) for word in words], array.shape, len(prefix) + 1, width)
