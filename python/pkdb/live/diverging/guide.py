"""What `diverge` asks of a language beyond its `LiveSupport`. It answers in its folder's `diverging.py`."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Sequence
from types import FrameType
from typing import Any

from pkdb.languages.interface import Call, LiveSupport


class Guide:
    python_space: str | None = None  # where its kernels run as Python, whose tracing can follow them

    @staticmethod
    def of(language: LiveSupport) -> Guide:
        name = f"pkdb.languages.{language.name}.diverging"
        guide: Guide = importlib.import_module(name).GUIDE if importlib.util.find_spec(name) else Guide()
        return guide

    def iteration_in(self, call: Call, frame: FrameType) -> list[int]:
        """In that space, as the kernel's function is entered."""
        raise NotImplementedError

    def number_in(self, value: Any) -> Any:
        """In that space: a variable as a number, a NumPy array or a tuple, if it is to be compared."""
        return value

    def narrowed(self, call: Call, begin: Sequence[int], end: Sequence[int]) -> Call | None:
        """The same reduction over a part of its range, if it can have one."""
        return None

    def accumulator_of(self, call: Call) -> str:
        return ""

    def explain(self, ours: Call, theirs: Call, statement: ast.stmt, variables: dict[str, Any]) -> list[str]:
        """Notes on a likely cause. The variables are as the statement found them."""
        return []
