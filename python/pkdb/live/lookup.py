"""What a kernel's name, as the user typed it, stands for."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType, MethodType
from typing import Any

from pkdb._core import read_locals
from pkdb.common.errors import Refusal
from pkdb.live.definitions import Definitions

_MISSING = object()


def _values(name: str, frames: Iterable[FrameType]) -> Iterator[Any]:
    """What the dotted name means in each frame that knows it."""
    first, *rest = name.split(".")
    for frame in frames:
        own = {} if frame.f_locals is frame.f_globals else read_locals(frame)
        value = own.get(first, frame.f_globals.get(first, _MISSING))
        for part in rest:
            if value is not _MISSING:
                found = inspect.getattr_static(value, part, _MISSING)  # runs no property of the program's
                value = getattr(value, part) if isinstance(found, FunctionType | staticmethod) else found
        if value is not _MISSING:
            yield value


def _kernel_of(function: FunctionType) -> Any:
    """A decorator may have put an object of its own in the function's place."""
    return function.__globals__.get(function.__qualname__, function)


def find_kernel(definitions: Definitions, name: str, frames: Iterable[FrameType], beside: Any = None) -> Any:
    """None if nothing has the name yet. A method is bound to the same object as the kernel `beside`."""
    receiver = beside.__self__ if type(beside) is MethodType else None
    member = inspect.getattr_static(receiver, name, None) if receiver is not None else None
    found, others = member if definitions.language_of(member) else None, []
    for value in _values(name, frames) if found is None else ():
        if definitions.language_of(value) is not None:
            found = value
            break
        others.append(value)
    if found is None:
        found = _defined_elsewhere(definitions, name, beside)
    if found is None and others:
        raise Refusal(f"{name} is not a kernel but a {type(others[0]).__name__}")
    if type(found) is FunctionType and receiver is not None:
        owned = inspect.getattr_static(receiver, found.__name__, None) is found or any(
            vars(base).get(found.__name__) is found for base in type(receiver).__mro__
        )
        return MethodType(found, receiver) if owned else found
    return found


def _defined_elsewhere(definitions: Definitions, name: str, beside: Any) -> Any:
    functions = definitions.named(name)
    launchable = [each for each in functions if definitions[each].launchable]
    if functions and not launchable:
        raise Refusal(
            f"{name} is a helper, which is called and not launched; to change it, edit it and reload"
        )
    language = definitions.language_of(beside)
    if language is not None and (own := language.function_of(beside)) is not None:
        launchable = [each for each in launchable if each.__globals__ is own.__globals__] or launchable
    # Of a function that has been defined again and again, the newest.
    places = {(each.__code__.co_filename, each.__qualname__): each for each in launchable}
    if len(places) > 1:
        choices = ", ".join(f"{os.path.basename(file)[:-3]}.{qualified}" for file, qualified in places)
        raise Refusal(f"{name} could be any of {choices}; say which")
    if not places:
        return None
    function = places.popitem()[1]
    return next((each for each in (_kernel_of(function), function) if definitions.language_of(each)), None)


def means(definitions: Definitions, name: str, frames: Iterable[FrameType], function: FunctionType) -> bool:
    """Whether a variable of this name holds the function, as after `import ... as`."""
    language = definitions[function].language
    return any(language.function_of(value) is function for value in _values(name, frames))
