"""What the messages of several links share."""

from typing import Annotated, Any, Literal, TypedDict

Address = Annotated[int, "uint64_t"]
Count = Annotated[int, "uint64_t"]
Line = Annotated[int, "int"]
Id = Annotated[int, "int"]
Hex = Annotated[str, "Bytes"]
"""Bytes, as hexadecimal text."""
Opaque = Annotated[dict[str, Any], "Json"]
"""A variable's value or the like, which C++ passes on to the evaluator as it is."""

Device = Literal["cpu", "cuda", "hip"]
MemorySpace = Literal["host", "device", "shared"]


class Done(TypedDict):
    """The reply to a request that has nothing to give back."""


class Read(TypedDict):
    """Of the program's memory. The evaluator asks the engine, and the engine the supervisor."""

    type: Literal["read"]
    space: MemorySpace
    ranges: list[tuple[Address, Count]]


class BytesRead(TypedDict):
    bytes: Hex  # all the ranges, joined


class Write(TypedDict):
    type: Literal["write"]
    space: MemorySpace
    address: Address
    bytes: Hex


REPLIES = {Read: BytesRead, Write: Done}
