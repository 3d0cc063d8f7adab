"""What passes between the engine and a rank's starter, `pkdb-supervisor rank CONTACT_FILE`.

The starter connects twice, for itself and for its supervisor. Each connection begins with the bare bytes of
`rank_secret`, and is a link from then on. Any message that the starter does not know is for the observer.
"""

from typing import Annotated, Literal, TypedDict

from pkdb.protocol.basics import Count
from pkdb.protocol.questions import Frames

Int = Annotated[int, "int"]


class Contact(TypedDict):
    """The contact file. A door gets the same on its link."""

    path: str  # of a Unix socket, with `@` before an abstract name; empty for TCP
    host: str
    port: Int
    rank_secret: str
    engine_secret: str


class Join(TypedDict):
    """The first message of the starter's own link, with whatever its launcher has told it."""

    type: Literal["join"]
    host: str
    rank: int | None
    size: int | None
    local_size: int | None


class JoinAsSupervisor(TypedDict):
    type: Literal["supervisor"]
    ticket: Count


class JoinAsChild(TypedDict):
    """The first message of a child process's supervisor. A child has no starter."""

    type: Literal["child"]
    pid: Int
    family: Count  # the rank that it descends from; 0 where there are no ranks


Greeting = Join | JoinAsSupervisor | JoinAsChild


class Welcome(TypedDict):
    """Answers each."""

    type: Literal["welcome"]
    secret: str  # `engine_secret`
    ticket: Count


class Start(TypedDict):
    type: Literal["start"]
    command: list[str]  # the agent's


class Started(TypedDict):
    type: Literal["started"]
    pid: Int


class Signal(TypedDict):
    """For the program."""

    type: Literal["signal"]
    number: Int


class Numbered(TypedDict):
    """A question for the observer, or a `Dump`, has this key too. So has its reply, which may come late."""

    id: Int


class Dump(TypedDict):
    """Asks for the main thread's frames without the GIL."""

    type: Literal["dump"]


class Ended(TypedDict):
    """The starter ends in the same way, once its link closes."""

    type: Literal["ended"]
    code: Int
    signal: Int


REPLIES = {Dump: Frames}
