"""Tells of the kernels that the program's child processes run, which nothing checks or stops.

A child signals its first launch of each kernel, so the user hears of it at once, and even a program that ends
by `os._exit` has reported it. Later launches are gathered at each host stop, and at the end.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable
from types import FrameType

from pkdb.agent.coverage import Coverage
from pkdb.agent.debugger import HostDebugger
from pkdb.children import spawning
from pkdb.children.tally import Address, records, show_counting
from pkdb.common.callbacks import until_exit
from pkdb.common.descriptors import memory_file, set_aside
from pkdb.languages.interface import Kernel, Scope

# It is ignored where no handler is set, so one that comes late does no harm.
_NEWS = signal.SIGURG


class Children:
    def __init__(self, debugger: HostDebugger, coverage: Coverage) -> None:
        self._debugger = debugger
        self._session = debugger.session
        self._coverage = coverage
        self._pid = os.getpid()
        self._name = f"pkdb-children-{os.urandom(8).hex()}"
        self._files: dict[str, int] = {}  # one at most; `setdefault` settles a race between threads
        self._earlier_handler = signal.getsignal(_NEWS)
        self._for_forks: str | None = None
        self._reported: dict[int, int] = {}  # launches, by the end of their record
        self._is_gathering = False
        self._is_watched = False
        # Every child is a copy of the program until its exec.
        self._hide_counting: Callable[[], object] = show_counting()

    def install(self) -> None:
        runtime = self._session.runtime
        spawning.install(
            None if runtime == "stock" else runtime or "auto", until_exit(self._address_if_wanted)
        )
        os.register_at_fork(
            before=until_exit(self._before_fork), after_in_child=until_exit(self._in_forked_child)
        )
        self._debugger.around_stops.append(self.gather)
        self._session.on_settings.append(self._note_checks)
        self._note_checks()
        # After the program's own exit handlers, one of which may wait for its children.
        atexit.register(self.gather)

    def gather(self, only_new: bool = False) -> None:
        if not self._files or not self._session.active or self._is_gathering:
            return

        self._is_gathering = True
        try:
            address = Address(self._pid, self._files[self._name], 0, self._name)
            start = next(reversed(self._reported), 0) if only_new else 0
            news: Counter[bytes] = Counter()
            for end, count, description in records(address, start):
                news[description] += count - self._reported.get(end, 0)
                self._reported[end] = count
        finally:
            self._is_gathering = False
        for description, count in (+news).items():
            name, places = json.loads(description)
            if places is None:
                self._coverage.unseen(name)
                continue
            scopes = [Scope(file, range(first, last + 1), frozenset(), {}) for file, first, last in places]
            self._coverage.missed(Kernel((name,), scopes.copy), "it runs in a child process", launches=count)

    def _address_if_wanted(self) -> str | None:
        if os.getpid() != self._pid:
            return self._for_forks
        can_stop = any(each["kernel"] and each["enabled"] for each in self._session.breakpoints)
        if self._session.active and (can_stop or self._session.is_checking()):
            return self._address()
        return None

    def _note_checks(self) -> None:
        if self._is_watched != self._session.is_checking():
            self._is_watched = not self._is_watched
            self._session.send({"type": "watch_children", "tally": self._name if self._is_watched else None})

    def _address(self) -> str:
        if not self._files:
            self._files.setdefault(self._name, set_aside(memory_file(self._name)))
        is_free = signal.getsignal(_NEWS) in (self._earlier_handler, self._on_news)
        if is_free and threading.current_thread() is threading.main_thread():
            signal.signal(_NEWS, self._on_news)
        return str(Address(self._pid, self._files[self._name], int(_NEWS) if is_free else 0, self._name))

    def _before_fork(self) -> None:
        if os.getpid() == self._pid:
            self._for_forks = self._address_if_wanted()
            if self._for_forks is not None:
                __import__("pkdb.children.frameworks")  # once, and not in each child

    def _in_forked_child(self) -> None:
        if self._for_forks is not None:
            from pkdb.children.frameworks import count_launches

            count_launches(self._for_forks)
        elif not spawning.is_exempt():
            self._hide_counting()
            self._hide_counting = object  # Its own forks must not unmap what has come there since.

    def _on_news(self, number: int, frame: FrameType | None) -> None:
        session = self._session
        if self._debugger.stopped_thread is None:
            if session.talking():
                session.defer(lambda: self.gather(only_new=True))
            elif session.lock.acquire(blocking=False):  # The program must not wait for another thread's stop.
                try:
                    self.gather(only_new=True)
                finally:
                    session.lock.release()
        if callable(self._earlier_handler):
            self._earlier_handler(number, frame)
