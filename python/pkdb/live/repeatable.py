"""A launch as a value: one that can be made again from its inputs, here or in another process.

A hook gives the launcher the way to make its launch once more. Whoever wants a repeat, be it the engine for
`rewind` and `back` or a command such as `diverge`, says what the run is for in an errand. The program sees
only the last run.
"""

from __future__ import annotations

import functools
import json
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pkdb import _core
from pkdb.common import accesses, devices
from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call, Kernel, Launch, LiveSupport, Plan, Repetition
from pkdb.live import uses
from pkdb.live.inputs import Inputs, Rules, Written, fingerprint

if TYPE_CHECKING:
    from pkdb.agent.debug_launches import DebugLaunch
    from pkdb.agent.launcher import Launcher
    from pkdb.live.definitions import Definitions
    from pkdb.protocol.repeats import Again, Ending, Errand

_NO_OBSTACLE = b'""'
_NOT_KNOWN = "its language does not say how to make it again"
_THROUGH_ADDRESSES = "it writes through addresses that it makes from numbers, so its outputs are not known"


class Repeats:
    """What is kept from one launch to the next."""

    def __init__(self, launcher: Launcher, definitions: Definitions) -> None:
        self.launcher, self.session, self.definitions = launcher, launcher.session, definitions
        self.rules = Rules(self.session)
        self._uses: weakref.WeakKeyDictionary[Kernel, tuple[LiveSupport, dict[str, int]] | None] = (
            weakref.WeakKeyDictionary()
        )

    def begin(self, launches: Sequence[Launch], again: Callable[[], Any]) -> Repeatable:
        return Repeatable(self, launches, again)

    def uses_of(self, launch: Launch) -> tuple[LiveSupport, dict[str, int]] | None:
        try:
            return self._uses[launch.kernel]
        except KeyError:
            self._uses[launch.kernel] = None
        if (call := launch.as_call()) and (language := self.definitions.languages.get(call.language)):
            self._uses[launch.kernel] = (
                language,
                uses.find_uses(self.definitions, language, call.kernel, launch),
            )
        return self._uses[launch.kernel]


class Repeatable(Repetition):
    """`launches` are the kernels that one call launches, all with the same arguments. Most have one."""

    errand: Errand | None = None
    turn: int | None = None  # of the launch that the errand is for; or every one, or the first that stops
    inputs: Inputs | None = None
    team_size = 0
    _obstacle: bytes | None = None
    _asked: Again | None = None
    _is_edited = False
    _is_served = False

    def __init__(self, repeats: Repeats, launches: Sequence[Launch], again: Callable[[], Any]) -> None:
        self.repeats, self.launch, self._launches, self._again = repeats, launches[0], launches, again
        self._turns: dict[int, int] = {}  # the latest, by the kernel's place in `launches`
        self.endings: list[tuple[int, Ending]] = []  # of the latest run

    @functools.cached_property
    def call(self) -> Call:
        if (call := self.launch.as_call()) is None:
            raise Refusal(f"This launch cannot be repeated: {_NOT_KNOWN}")
        return call

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(each.kernel.names[0] for each in self._launches))

    @property
    def language(self) -> LiveSupport:
        return self.repeats.definitions.languages[self.call.language]

    # --- The inputs ---

    def written(self) -> list[Written]:
        """Asking brings any copies that the framework keeps up to date. Raises Refusal, with a clause."""
        launch = self.launch
        if (known := self.repeats.uses_of(launch)) is None:
            raise Refusal(_NOT_KNOWN)
        language, used = known
        if used.get(accesses.ELSEWHERE, 0) & accesses.WRITE:
            raise Refusal(_THROUGH_ADDRESSES)

        def spans_of(value: object) -> list[tuple[bool, int, int]]:
            return [(each.on_device, *each.span()) for each in uses.arrays_in(language, launch, value)]

        return [Written(*each) for each in _core.written_memory(launch.arguments, used, spans_of)]

    def keep(self, plan: Plan) -> bytes:
        if self._obstacle is None:
            self._hold()
            try:
                if chosen := self.repeats.rules.choose(self.launch, plan, self.written()):
                    self._keep(chosen)
            except Exception as why:  # No launch may fail for the sake of a repeat.
                self._obstacle = json.dumps(str(why)).encode()
        return self._obstacle or _NO_OBSTACLE

    def _hold(self) -> None:
        """No other thread's debug launch may come between two runs."""
        if self._obstacle is None:
            self.repeats.session.lock.acquire()
            self._obstacle = _NO_OBSTACLE

    def _keep(self, chosen: list[Written]) -> None:
        try:
            self.inputs = Inputs(self.repeats.rules, self.launch, chosen)
        except Refusal:
            if all(each.is_read for each in chosen):
                raise
            self.inputs = Inputs(self.repeats.rules, self.launch, [each for each in chosen if each.is_read])

    def keep_all(self) -> None:
        """Outputs too, for rehearsals. The arrays must hold the launch's inputs."""
        self._hold()
        try:
            written = self.written()
            if self.inputs is None or len(self.inputs.regions) != len(written):
                inputs, self.inputs = self.inputs, Inputs(self.repeats.rules, self.launch, written)
                if inputs is not None:
                    inputs.release()
        except Refusal as why:
            self._obstacle = self._obstacle if self.inputs else json.dumps(str(why)).encode()
            raise Refusal(f"This launch cannot be repeated: {why}") from None

    @property
    def is_obstructed(self) -> bool:
        """Some input that the launch changes has not been kept."""
        return self._obstacle not in (None, _NO_OBSTACLE)

    def restore(self) -> None:
        self.written()
        if self.inputs is not None:
            self.inputs.restore()

    # --- The runs ---

    def admit(self, running: DebugLaunch) -> bool:
        kernels = [each.kernel for each in self._launches]
        place = kernels.index(running.launch.kernel)
        # A kernel's turns do not depend on which of the others are followed.
        self._turns[place] = running.turn = self._turns.get(place, place - len(kernels)) + len(kernels)
        if self.errand is None or self._asked:
            return not self._asked
        is_rehearsal = self.errand["task"] in ("pass", "trace")
        if self.turn in (None, running.turn) and (is_rehearsal or not self._is_served):
            running.errand, self._is_served = self.errand, True
            if self.team_size:
                running.errand["team_size"] = self.team_size
        elif is_rehearsal or not self._is_served:
            running.errand = {"task": "pass"}
        else:
            running.plan = running.plan._replace(step=False)
        return True

    def ended(self, running: DebugLaunch, ending: Ending) -> None:
        self.endings.append((turn := running.turn, ending))
        self._is_edited |= ending.get("is_edited", False) or running.bad_accesses > 0
        self.team_size = ending.get("team_size", self.team_size)
        if "again" in ending:
            self._asked, self.turn = ending["again"], turn

    def attempt(self, make: Callable[[], Any] | None = None) -> Any:
        self._turns, self.endings, self._is_served, self._is_edited = {}, [], False, False
        return (make or self._again)()

    def rehearse(self, errand: Errand, turn: int | None) -> Any:
        """Returns the launch's result. It is for the caller to restore the inputs."""
        planned, self.errand, self.turn = (self.errand, self.turn), errand, turn
        try:
            result = self.attempt()
            devices.wait_for_current()
        finally:
            (self.errand, self.turn), self._asked = planned, None
        if any(ending.get("is_interrupted") for _, ending in self.endings):
            raise KeyboardInterrupt
        return result

    def run(self, first: Callable[[], Any] | None, before: Callable[[Repeatable, str], None]) -> Any:
        """Without `first`, `before` has its say at once. It has it again for each command of the engine's."""
        for each in self._launches:
            each.repetition = self
        try:
            if first is None:
                before(self, "")
            result = self.attempt(first)
            return self._repeat(result, before) if self._asked else result
        finally:
            for each in self._launches:
                each.repetition = None
            if self.inputs is not None:
                self.inputs.release()
            if self._obstacle is not None:
                self.repeats.session.lock.release()

    def _outputs(self, result: object) -> dict[str, object] | None:
        return None if self._is_edited else {**fingerprint(self.written()), "its result": repr(result)}

    def _repeat(self, result: Any, before: Callable[[Repeatable, str], None]) -> Any:
        session, differing = self.repeats.session, set[str]()
        earlier = self._outputs(result)
        while asked := self._asked:
            self._asked, self.errand, turn = None, {"task": "return"}, self.turn
            self.restore()
            kept = self.inputs.regions if self.inputs else ()
            stale = [each.name for each in self.written() if each not in kept]
            if asked["is_rewind"] and stale:
                text = f"{', '.join(stale)}, which the kernel only writes, has what the last run left there."
                session.notice(text, error=False)
            if asked["command"]:
                before(self, asked["command"])
                self.turn = turn if self.errand["task"] == "return" else self.turn
            for each in self._launches:
                each.detail = "repeated"
            result = self.attempt()
            if not self._is_served and session.active:
                session.notice("pkdb: the repeat could not be followed, so the launch has run to its end.")
                session.host.obey("step")
            now = self._outputs(result)
            differing |= {name for name in now if now[name] != earlier[name]} if now and earlier else set()
            earlier = now
        if differing:
            session.notice(
                f"The repeat of {self.name} came out differently, as with a race: "
                f"{', '.join(sorted(differing))} changed. The program goes on with the repeat's.",
                error=False,
            )
        return result
