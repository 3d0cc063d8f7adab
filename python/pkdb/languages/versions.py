"""The oldest release of each kernel language that pkdb can debug."""

from __future__ import annotations

import re

# By the name of the distribution.
_OLDEST = {
    "triton": ("Triton", "3.6"),
    "nvidia-cutlass-dsl": ("CuTe DSL", "4.6.2"),
    "warp-lang": ("Warp", "1.20"),
}


def _numbers(version: str) -> list[int]:
    release = re.match(r"\d+(\.\d+)*", version)
    return list(map(int, release[0].split("."))) if release else []


def too_old(distribution: str, version: str) -> str:
    """A clause that says which release is needed. Empty if this one will do, or has no number."""
    title, oldest = _OLDEST[distribution]
    if [] < _numbers(version) < _numbers(oldest):
        return f"pkdb needs {title} {oldest} or later, and this is {version}"
    return ""


def requirement(distribution: str) -> str:
    """As pip takes it."""
    return f"{distribution}>={_OLDEST[distribution][1]}"
