"""Applies the rules of `hotswap` at each launch.

A rule names its kernels, because they may not exist yet, and is matched against the launch itself, so it does
not matter how the call is written. Of the rules that match, the one whose call site is nearest to the launch
wins, then the newest. Rules do not chain. A replacement is checked and compiled before it is first let in; if
that fails, the rule is removed and the program's own kernel runs.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Sequence
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from pkdb.agent.frames import host_frames
from pkdb.agent.session import Session
from pkdb.common.errors import Refusal, explain
from pkdb.common.files import real_path
from pkdb.common.syntax import dotted_name
from pkdb.evaluate.sources import last_line
from pkdb.languages.interface import Call
from pkdb.live import lookup, statements
from pkdb.live.definitions import Definitions, names_of
from pkdb.live.reloads import Reloads

if TYPE_CHECKING:
    from pkdb.protocol.orders import Swap

_MOST_CHECKED = 1024  # a program may define its kernel anew for every launch


class Swaps:
    def __init__(self, session: Session, definitions: Definitions, reloads: Reloads) -> None:
        self._session = session
        self._reloads = reloads
        self._definitions = definitions
        self.latest: Swap | None = None  # the rule behind the last replacement
        self._used: set[int] = set()
        self._sites: dict[int, range] = {}
        self._checked: set[tuple[object, ...]] = set()

    def check(self, old_name: str, new_name: str, frames: Sequence[FrameType]) -> str:
        definitions = self._definitions
        try:
            old = None
            known = [definitions[each].launchable for each in definitions.named(old_name)]
            if sum(known) <= 1:  # else the rule is for them all
                old = lookup.find_kernel(definitions, old_name, frames)
            if (
                old is not None
                and (new := lookup.find_kernel(definitions, new_name, frames, old)) is not None
            ):
                self.check_fit(old, new, None)
        except Exception as error:
            return f"Cannot swap {old_name} for {new_name}: {explain(error)}"
        return ""

    def replacement(self, call: Call) -> Any:
        """None if the launch keeps its kernel."""
        if (rule := self.rule_for(call)) is None:
            return None
        try:
            if (new := self.named_by(rule, call)) is not None:
                self._admit(call, new)
        except (Exception, SystemExit) as error:
            self._session.raise_pending()
            self.refuse(rule, explain(error))
            return None
        self.latest = rule
        return new

    def rule_for(self, call: Call, site: tuple[str, range] | None = None) -> Swap | None:
        """`site` is the file and the lines of a launch that has no Python frame."""
        function = self._definitions.languages[call.language].function_of(call.kernel)
        rules = self._rules_for(function) if function else []
        own = (each for each in rules if site and each["file"] == site[0] and each["line"] in site[1])
        rule = next(own, None) or self._nearest(rules)
        if rule is not None:
            self._used.add(rule["id"])
        return rule

    def named_by(self, rule: Swap, call: Call) -> Any:
        """The rule's new kernel; None until that is defined."""
        new = lookup.find_kernel(self._definitions, rule["new"], host_frames(), call.kernel)
        if new is None:
            self._session.notice_once(
                f"pkdb: hotswap {rule['id']} waits, because no kernel named {rule['new']} has been defined. "
                f"Until one is, {rule['old']} runs."
            )
        return new

    def refuse(self, rule: Swap, reason: str) -> None:
        text = (
            f"Cannot swap {rule['old']} for {rule['new']}: {reason}\n"
            f"    Hotswap {rule['id']} is removed, and {rule['old']} runs."
        )
        session = self._session
        session.settings["swaps"] = [each for each in session.settings["swaps"] if each["id"] != rule["id"]]
        session.flush_output()
        session.request({"type": "swap_refused", "id": rule["id"], "text": text})

    def warn_of_unused(self) -> None:
        """At the program's end: a misspelt name must not pass for a fix that made no difference."""
        for rule in self._session.settings["swaps"]:
            if rule["id"] not in self._used:
                where = f" at line {rule['line']}" if rule["file"] else ""
                self._session.notice(
                    f"pkdb: hotswap {rule['id']} was never used: {rule['old']} was not launched{where}."
                )

    def _rules_for(self, function: FunctionType) -> list[Swap]:
        """Newest first. A name that is no kernel's own may be a variable's."""
        definitions = self._definitions
        definition = definitions.get(function)
        names = definition.names if definition else names_of(function)
        return [
            rule
            for rule in reversed(self._session.settings["swaps"])
            if rule["old"] in names
            or (
                definition is not None
                and rule["old"] not in definitions.names
                and lookup.means(definitions, rule["old"], host_frames(), function)
            )
        ]

    def _nearest(self, rules: list[Swap]) -> Swap | None:
        placed = [rule for rule in rules if rule["file"]]
        for frame in host_frames() if placed else ():
            for rule in placed:
                if rule["file"] == real_path(frame.f_code.co_filename) and self._is_at(rule, frame):
                    return rule
        return next((rule for rule in rules if not rule["file"]), None)

    def _is_at(self, rule: Swap, frame: FrameType) -> bool:
        """The rule's line may be any of the statement's, unless that launches the kernel more than once."""
        if rule["id"] not in self._sites:
            lines, calls = statements.calls_at(frame, rule["line"])
            name = rule["old"].rpartition(".")[2]
            spans = (range(each.lineno, last_line(each) + 1) for each in calls if _passes(each, name))
            self._sites[rule["id"]] = next((span for span in spans if rule["line"] in span), lines)
        return frame.f_lineno in self._sites[rule["id"]]

    def check_fit(self, old: Any, new: Any, call: Call | None) -> None:
        definitions = self._definitions
        language = definitions.languages[call.language] if call else definitions.language_of(old)
        other = definitions.language_of(new)
        assert language is not None and other is not None
        if other is not language:
            raise Refusal(f"a {other.title} kernel cannot stand in for a {language.title} one")
        if reason := language.misfit(old, new, call):
            raise Refusal(f"the signature does not fit: {reason}")

    def _admit(self, call: Call, new: Any) -> None:
        definitions = self._definitions
        language = definitions.languages[call.language]
        types = tuple(
            (name, type(value), getattr(value, "dtype", None), getattr(value, "ndim", 0))
            for name, value in language.named(call).items()
        )
        key = (language.function_of(call.kernel), language.function_of(new), call.space, types)
        if (*key, self._reloads.version) not in self._checked:
            swapped = dataclasses.replace(call, kernel=new)
            self.check_fit(call.kernel, new, call)
            self._reloads.try_out(swapped)
            with language.explaining():
                language.prepare(swapped)
            if len(self._checked) == _MOST_CHECKED:
                self._checked.clear()
            self._checked.add((*key, self._reloads.version))


def _passes(call: ast.Call, name: str) -> bool:
    """Whether the call has the name as an argument, as its callee, or before a grid."""
    callee = call.func.value if isinstance(call.func, ast.Subscript) else call.func
    return any((dotted_name(each) or "").rpartition(".")[2] == name for each in (callee, *call.args))
