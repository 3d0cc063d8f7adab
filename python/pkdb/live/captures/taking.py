"""Saves the launch that a stop is about, from whatever is known of it there."""

from __future__ import annotations

import ast
import ctypes
import functools
import os
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common import devices
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.common.scalars import find_dtype
from pkdb.languages.interface import Call, Launch
from pkdb.live.captures.draft import Draft, Read
from pkdb.live.captures.scribe import Scribe
from pkdb.live.definitions import Definitions
from pkdb.live.repeatable import Repeatable

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Capture

_AS_AT_FAILURE = (
    "The arrays are as they were at the stop, so any that the kernel changes in place may have changed."
)


def _read_own(on_device: bool, address: int, size: int) -> bytearray:
    data = bytearray(size)
    gpu = devices.loaded_gpu() if on_device else None
    devices.copy(ctypes.addressof(ctypes.c_char.from_buffer(data)), address, size, gpu)
    return data


def before_launch(definitions: Definitions, file: str, call: Call) -> str:
    """In the program's process."""
    language = definitions.languages[call.language]
    devices.wait_for_current()
    draft = Draft(Scribe.of(language, definitions), call, language.describe)
    return draft.save(os.path.expanduser(file), _read_own)


def _under_way(launch: Repeatable, request: Capture, read: Read) -> str:
    language, inputs = launch.language, launch.inputs
    describe = functools.partial(language.memory_of, launch=launch.launch)
    draft = Draft(Scribe.of(language, launch.repeats.definitions), launch.call, describe)
    draft.notes += [_AS_AT_FAILURE] * launch.is_obstructed
    return draft.save(request["file"], read, inputs.snapshots if inputs else (), request["failure"])


def _recalled(value: Any) -> list[Any]:
    """It alone, if the record has all of it."""
    if value["kind"] == "array":
        memory, size = value["space"], find_dtype(value["dtype"]).itemsize
        return [
            Array(
                value["dtype"], memory, "", value["address"], size, value["shape"], value["strides"], "view"
            )
        ]
    if value["kind"] in ("cell", "scalar"):
        return [np.frombuffer(bytes.fromhex(value["bytes"]), find_dtype(value["dtype"]))[0].item()]
    if value["kind"] == "literal":
        is_special = value["text"].lstrip("-") in ("nan", "inf")
        return [float(value["text"]) if is_special else ast.literal_eval(value["text"])]
    return []


def _recorded(definitions: Definitions, request: Capture, read: Read) -> str:
    """Of an ordinary kernel, from the ring."""
    launch, candidates = request["launch"], list[tuple[int, int, FunctionType]]()
    for each in definitions:
        code = definitions[each].language.code_of(each)
        if definitions[each].launchable and real_path(code.co_filename) == launch["file"]:
            candidates.append((abs(code.co_firstlineno - launch["line"]), len(candidates), each))
    if not candidates or not launch["count"]:
        raise Refusal(f"pkdb does not know enough of this launch of {launch['kernel']} to make it again")
    function = min(candidates)[2]
    scribe = Scribe.of(definitions[function].language, definitions)
    arguments = {each["name"]: value for each in request["arguments"] for value in _recalled(each["value"])}
    draft = Draft(scribe, scribe.recalled(function, launch, arguments), lambda _: None)
    draft.notes.append(_AS_AT_FAILURE)
    return draft.save(request["file"], read, (), request["failure"])


def at_stop(definitions: Definitions, under_way: Sequence[Launch], request: Capture, read: Read) -> str:
    """In the program's copy. `under_way` has its debug launches, innermost last."""
    for each in under_way[-1:]:
        is_it = each.count == request["launch"]["count"] and request["launch"]["kernel"] in each.kernel.names
        if isinstance(each.repetition, Repeatable) and (is_it or not request["arguments"]):
            return _under_way(each.repetition, request, read)
    if not request["arguments"] and under_way:
        raise Refusal("This launch cannot be saved: it is made by compiled code, such as a @pk.main")
    return _recorded(definitions, request, read)
