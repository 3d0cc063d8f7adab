"""All the tests of a debug variant, in one call of one function."""

from __future__ import annotations

import ast
from typing import Any

from pkdb.languages.triton.probing.access_checks import AccessChecks
from pkdb.languages.triton.probing.assertion_checks import AssertionChecks
from pkdb.languages.triton.probing.copy_checks import Call, CopyChecks
from pkdb.languages.triton.probing.frame import Frame
from pkdb.languages.triton.probing.shared_checks import SharedChecks


class Checker:
    def __init__(self, frame: Frame) -> None:
        self.accesses = AccessChecks(frame)
        self.values = self.accesses.values
        self._copies = CopyChecks(frame, self.accesses)
        self._assertions = AssertionChecks(frame, self.accesses)
        self._shared = SharedChecks(frame, self.accesses)

    def around(
        self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any], call: Call
    ) -> Any:
        """Makes a call of one of Triton's builtins."""
        self.accesses.node, arguments, keywords = node, list(arguments), dict(keywords)
        self._assertions.before(node, function, arguments, keywords)
        self._shared.before(node, function, arguments, keywords)
        result = self._copies.around(node, function, arguments, keywords, call)
        self._shared.after(node, function, arguments, keywords, result)
        return result
