"""How a guest, a process that pkdb did not start, gets a supervisor. agent/joining.py has the whole story."""

from typing import Literal, TypedDict

from pkdb.protocol.ranks import Contact, Int, JoinAsChild


class Knock(TypedDict):
    """A child's first message at the door (src/supervisor/door.hpp). The connection becomes its link."""

    type: Literal["knock"]
    token: str
    pid: Int


class Errand(TypedDict):
    """The standard input of `pkdb-supervisor child AGENT_FD`, which the door starts."""

    engine: Contact
    join: JoinAsChild


class Admitted(TypedDict):
    """The first message to any guest, which then says hello as the program's agent does."""

    type: Literal["admitted"]
    supervisor: Int  # its pid
    ring: Int  # its descriptor of the launch ring, to be opened through /proc
