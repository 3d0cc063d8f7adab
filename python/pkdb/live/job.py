"""What the process of an entry of a side-by-side launch is given."""

from dataclasses import dataclass

from pkdb.common.arrays import Array
from pkdb.languages.interface import Call
from pkdb.live import buffers


@dataclass
class Job:
    outline: Call  # without its kernel and arguments
    module: str
    runtime: str
    path: list[str]
    gpu: str | None
    call: bytes
    arrays: list[Array]  # each `address` is an offset in the shared copy
    regions: list[buffers.Region]
