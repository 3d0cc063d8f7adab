"""Live code: hotswap, reload, side-by-side launches and the profile, for any kernel language.

An adapter registers a `Language`, and reports each kernel function as it is defined. At the start of a launch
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
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

from pkdb.live.definitions import Definitions
from pkdb.live.language import Call, Language

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches
    from pkdb.common.link import Message
    from pkdb.live.profile import Profile
    from pkdb.live.reloads import Reloads
    from pkdb.live.swaps import Swaps


class Captured(BaseException):
    """Takes a launch out of the framework before anything has run."""

    def __init__(self, call: Call) -> None:
        self.call = call


class Live:
    def __init__(self, launches: Launches) -> None:
        self.launches = launches
        self.session = launches.session
        self.languages: dict[str, Language] = {}
        self.definitions = Definitions()
        self.engaged = False
        # Read now: OpenMP may bind this thread to one core later, and a child would inherit that.
        self.cores = os.sched_getaffinity(0)
        self._capturing: int | None = None
        self._has_reloaded = False
        self._profile: Profile | None = None
        self.session.live = self
        self.obey({})

    @functools.cached_property
    def swaps(self) -> Swaps:
        from pkdb.live.swaps import Swaps

        return Swaps(self)

    @functools.cached_property
    def reloads(self) -> Reloads:
        from pkdb.live.reloads import Reloads

        return Reloads(self)

    def add(self, language: Language) -> None:
        self.languages[language.name] = language

    def defined(self, language: Language, function: FunctionType, launchable: bool) -> None:
        """Called by a decorator of the language, once it has done its own work."""
        self.definitions.add(language, function, launchable)
        if self._has_reloaded:
            self.reloads.catch_up(function)

    def language_of(self, kernel: object) -> Language | None:
        """None unless it is something that can be launched."""
        for language in self.languages.values():
            function = language.function_of(kernel)
            definition = self.definitions.get(function)
            if definition is not None and definition.launchable and definition.language is language:
                return language
        return None

    def route(self, call: Call) -> Any:
        """The kernel that this launch is to run."""
        if self._capturing == threading.get_ident():
            raise Captured(call)
        if not self.session.active:
            return call.kernel
        with self.session.untraced():
            replacement = self.swaps.replacement(call) if self.session.settings.get("swaps") else None
            if replacement is not None:
                return replacement
            if self._has_reloaded:
                self.reloads.try_out(call)
            return call.kernel

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Makes this thread's next launch raise `Captured`."""
        self._capturing, self.engaged = threading.get_ident(), True
        try:
            yield
        finally:
            self._capturing = None
            self._update()

    def obey(self, orders: Message) -> None:
        """It is called in the middle of a message, so whatever talks to the engine is put off."""
        for name in orders.get("reload", ()):
            self._has_reloaded = True
            self.session.defer(functools.partial(self._reload, name))
        profiling = self.session.settings.get("profile")
        if profiling and self._profile is None:
            from pkdb.live.profile import Profile

            self._profile = Profile(self.session)
        if self._profile is not None:
            self.launches.recorder.time_with(self._profile if profiling else None)
        self._update()

    def _reload(self, name: str) -> None:
        with self.session.untraced():
            self.reloads.reload(name)

    def _update(self) -> None:
        wanted = self._has_reloaded or self._capturing is not None or self.session.settings.get("swaps")
        self.engaged = bool(wanted)

    def before_stop(self) -> None:
        """The program may be ended at a stop without another word from here."""
        if self._profile is not None:
            self._profile.report()

    def untimed(self, where: Any) -> contextlib.AbstractContextManager[None]:
        """Surrounds a debug launch, whose time is mostly the user's."""
        if self._profile is None or not self.session.settings.get("profile"):
            return contextlib.nullcontext()
        return self._profile.untimed(where)

    def at_end(self) -> None:
        self.before_stop()
        if self.session.settings.get("swaps"):
            self.swaps.warn_of_unused()
