"""Live code as the agent and the languages see it.

A language adds its `LiveSupport`, and reports each kernel function as it is defined. At the start of a launch
it asks which kernel to run, but only while there may be anything to say:

    if live.engaged:
        kernel = live.route(Call(...))

The parts are imported when they are first used, so a run that uses none pays one attribute test a launch.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, cast

from pkdb.agent.session import LiveControl, Resumption
from pkdb.languages.interface import Call, Launch, LiveSupport, Where
from pkdb.live.definitions import Definitions
from pkdb.live.inventory import Inventory

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher
    from pkdb.live.door import Door
    from pkdb.live.profile import Profile
    from pkdb.live.reloads import Reloads
    from pkdb.live.repeatable import Repeatable, Repeats
    from pkdb.live.swaps import Swaps
    from pkdb.protocol.evaluator import Capture
    from pkdb.protocol.orders import Orders


class _Captured(BaseException):
    """Takes a launch out of the framework before anything has run."""

    def __init__(self, call: Call) -> None:
        self.call = call


class Live(LiveControl):
    current: ClassVar[Live | None] = None  # this process's

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._recorder = launcher.recorder
        self.session = launcher.session
        self.definitions = Definitions()
        self._inventory = Inventory(self.session, self._recorder, self.definitions)
        self.engaged = False
        # Read now: OpenMP may bind this thread to one core later, and a child would inherit that.
        self._cores = os.sched_getaffinity(0)
        self._capturing: int | None = None
        self._has_reloaded = False
        self._profile: Profile | None = None
        self.session.live = Live.current = self
        self.session.on_linked.append(self._forget_profile)

    @staticmethod
    def of(launcher: Launcher) -> Live:
        return cast(Live, launcher.session.live)

    @functools.cached_property
    def swaps(self) -> Swaps:
        from pkdb.live.swaps import Swaps

        return Swaps(self.session, self.definitions, self.reloads)

    @functools.cached_property
    def reloads(self) -> Reloads:
        from pkdb.live.reloads import Reloads

        return Reloads(self.session, self.definitions)

    @functools.cached_property
    def repeats(self) -> Repeats:
        from pkdb.live.repeatable import Repeats

        return Repeats(self._launcher, self.definitions)

    @functools.cached_property
    def door(self) -> Door:
        from pkdb.live.door import Door

        return Door(self.session, self.definitions, self._first_launch, self._cores)

    def repeatably(
        self, launches: Sequence[Launch], first: Callable[[], Any], again: Callable[[], Any]
    ) -> Any:
        launch = self.repeats.begin(launches, again)
        if self.session.awaits_launch:
            return self.door.admit(launch, again)
        return launch.run(first, self._hold)

    def _hold(self, launch: Repeatable, line: str) -> None:
        self.door.hold(launch, line)

    def add(self, language: LiveSupport) -> None:
        self.definitions.languages[language.name] = language

    def defined(self, language: LiveSupport, function: FunctionType, launchable: bool) -> None:
        """Called by a decorator of the language, once it has done its own work."""
        self.definitions.add(language, function, launchable)
        if self._has_reloaded:
            self.reloads.catch_up(function)
        self._inventory.note(function)

    def route(self, call: Call) -> Any:
        """The kernel that this launch is to run."""
        if self._capturing == threading.get_ident():
            raise _Captured(call)
        if not self.session.active:
            return call.kernel
        with self.session.untraced():
            replacement = self.swaps.replacement(call) if self.session.settings["swaps"] else None
            if replacement is not None:
                return replacement
            if self._has_reloaded:
                self.reloads.try_out(call)
            return call.kernel

    def _first_launch(self, run: Callable[[], object]) -> Call | None:
        """The first launch that `run` would make."""
        self._capturing, self.engaged = threading.get_ident(), True
        try:
            run()
        except _Captured as captured:
            return captured.call
        finally:
            self._capturing = None
            self._update()
        return None

    def evaluate(self, expression: str, frame: FrameType) -> object:
        from pkdb.live import host_eval

        return host_eval.evaluate(self.definitions, expression, frame)

    def is_kernel_code(self, function: object) -> bool:
        return self.definitions.get(function) is not None

    def helper(self, function: FunctionType) -> object:
        from pkdb.live import helper_values

        return helper_values.describe(self.definitions, function)

    def check_swap(self, old: str, new: str, frames: Sequence[FrameType]) -> str:
        return self.swaps.check(old, new, frames)

    def parallel_launch(self, text: str, frames: Sequence[FrameType]) -> str:
        from pkdb.live import entries, side_by_side

        wanted = entries.for_parallel_launch(self.definitions, text, frames)
        return side_by_side.launch(self.session, self.definitions, wanted, self._cores)

    def on_launch(
        self, name: str, text: str, frames: Sequence[FrameType], line: int, say: Callable[[str], None]
    ) -> Resumption:
        return self.door.obey(name, text, frames, line, say)

    def capture(
        self, under_way: Sequence[Launch], request: Capture, read: Callable[[bool, int, int], bytearray]
    ) -> str:
        from pkdb.live.captures import taking

        return taking.at_stop(self.definitions, under_way, request, read)

    def obey(self, orders: Orders) -> None:
        for name in orders.get("reload", ()):
            self._has_reloaded = True
            self.session.defer(functools.partial(self._reload, name))
        profiling = self.session.settings["profile"]
        if profiling and self._profile is None:
            from pkdb.live.profile import Profile

            self._profile = Profile(self.session)
        if self._profile is not None:
            self._recorder.time_with(self._profile if profiling else None)
        self._update()

    def _forget_profile(self) -> None:
        self._profile = None
        self._recorder.time_with(None)

    def _reload(self, name: str) -> None:
        with self.session.untraced():
            self.reloads.reload(name)
            for function in self.definitions:
                self._inventory.note(function)

    def _update(self) -> None:
        wanted = self._has_reloaded or self._capturing is not None or self.session.settings["swaps"]
        self.engaged = bool(wanted)

    def before_stop(self) -> None:
        if self.session.awaits_launch:
            self.door.give_up()
        if self._profile is not None:
            self._profile.report()

    def send_inventory(self) -> None:
        self._inventory.send()

    def untimed(self, where: Where) -> contextlib.AbstractContextManager[None]:
        if self._profile is None or not self.session.settings["profile"]:
            return contextlib.nullcontext()
        return self._profile.untimed(where)

    def at_end(self) -> None:
        self.before_stop()
        if self.session.settings["swaps"]:
            self.swaps.warn_of_unused()
